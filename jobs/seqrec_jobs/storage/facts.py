"""What each table's manifest says about it. Field names are part of the stored format."""

from datetime import date
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Figures = dict[str, float]
"""Metrics by name."""
REASONS = ("too_short", "too_long", "all_skipped", "automated", "kept")
"""What can become of a session, in order of precedence."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, ser_json_inf_nan="constants")

    @classmethod
    def parse(cls, content: bytes | None) -> Self | None:
        """Return None for a file that is missing or damaged."""
        try:
            return cls.model_validate_json(content or b"")
        except ValidationError:
            return None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


class Facts(Stored):
    stage: ClassVar[str]
    """The folder of such tables: the name of the stage that makes them, or `week`."""


class DayRows(Stored):
    """One day's rows in one input file."""

    rows: int
    newest: int
    """Unix milliseconds."""
    pieces: list[tuple[str, int]]
    """Each Parquet file of the table, and the row group, that holds some."""
    digest: str


class FileFacts(Facts):
    stage = "ingest"

    source: str
    read_on: date
    rows: int
    chunks: int
    days: dict[int, DayRows]
    event_days: dict[int, DayRows]
    ignored: dict[str, int]
    rejected: dict[str, int]
    """Rows by reason, as is `ignored`."""
    examples: list[dict[str, Any]]
    """Rows of the REJECTED schema."""
    has_feedback: bool
    unused_columns: list[str]
    lengths: str = ""
    """If its durations depend on the tracks file: a hash of which one that was."""
    members: list[tuple[int, int]] = Field(default_factory=list)
    """If it stands for many small files: the rows and the last day of each that it holds."""
    apart: list[int] = Field(default_factory=list)
    """The places among those files of the ones with a fault, which have tables of their own."""


class DayFacts(Facts):
    stage = "sessionize"

    plays: int
    duplicates: int
    negative: int
    quantiles: list[int]
    """Evenly spaced among the plays' start times."""
    newest: int
    files: list[str] = Field(default_factory=lambda: ["plays.parquet"])
    """A large day has one for each range of listeners."""
    busiest: int | None = None
    """The most plays that one listener has. Format 1 does not say."""


class Funnel(Stored):
    """What became of the window's sessions. One that was dropped counts under its first reason."""

    outside_window: int = 0
    plays: int
    sessions: int
    too_short: int
    too_long: int
    all_skipped: int
    automated: int
    kept: int


class Sample(Stored):
    """A hashed share of the sessions that start at or after a time, kept back for promotion."""

    since_ms: int = 0
    share: float = 0.0


class Split(Stored):
    """Which sessions are older, which are fresh, and which are kept back."""

    fresh_since_ms: int
    """The start of the holdout or, for a warm start, the parent's `as_of`."""
    sample: Sample = Sample()
    warm: bool = False
    changed_days: tuple[int, ...] = ()
    parents_sample: Sample = Sample()
    """Kept back from the parent, so fresh tonight."""


class WeekFacts(Facts):
    stage = "week"

    periods: dict[str, int]
    """The time as of which each period's counts stand. Without `older`, all plays are older."""
    part: int
    parts: int
    """It holds one of so many ranges of listeners."""
    fates: list[int]
    """The sessions that start in the week, by REASONS."""


class DatasetFacts(Facts):
    stage = "dataset"

    days: dict[int, str]
    """The cache key of each day's table."""
    event_days: dict[int, str]
    """A digest of each day's events."""
    funnel: Funnel
    split: Split
    tracks: int
    parts: int
    newest_ms: int
    catalogue: str
    """The fingerprint of its keys."""
    forgotten: str = ""
    """The fingerprint of the listeners who had been forgotten by then."""
    weeks: list[str] = Field(default_factory=list)
    """The tables that hold its sequences. One of format 1 holds them itself."""


class TreeFacts(Facts):
    stage = "tree"


class TrainFacts(Facts):
    stage = "train"

    processes: int
    device: str
    precision: str
    kernels: str = ""
    """Which ones trained it and, if not the fast ones, why."""
    events: int
    """Targets, over all epochs and processes."""
    seconds: float
    best_epoch: int
    older_epochs: int | None = None
    """How many of the `curves` are of passes over the plays before the holdout."""
    curves: list[Figures]
    tracks: int
    tree_drift: float = 0.0
    """How much deeper the tree is than a Huffman tree for today's popularity, as a share."""
    tree_depth: float | None = None

    def passes(self) -> dict[str, list[Figures]]:
        """Part the curves, as the two kinds of pass are over different plays."""
        older = self.curves[: self.older_epochs]
        return {"epoch": older, "newest_pass": self.curves[len(older) :]}


class EvaluateFacts(Facts):
    stage = "evaluate"

    metrics: dict[str, int | float]
    systems: dict[str, dict[str, int | float]]
    blend: str
    """Whether it is on and, if not, why."""
    scored: str
    """Which plays the figures are on."""


TABLES: tuple[type[Facts], ...] = (
    FileFacts,
    DayFacts,
    WeekFacts,
    DatasetFacts,
    TreeFacts,
    TrainFacts,
    EvaluateFacts,
)
