"""What each stage of a run hands to the later ones. Aliases and field names are stored."""

from datetime import date
from typing import Annotated, ClassVar

from pydantic import Field

from seqrec_jobs.storage.facts import EvaluateFacts, Funnel, Stored, TrainFacts

CacheKey = Annotated[str, Field(validation_alias="key", serialization_alias="key")]


class Record(Stored):
    stage: ClassVar[str]

    stage_seconds: float = 0.0

    @property
    def tables(self) -> list[str]:
        """The cache keys of the tables that the stage made or reused."""
        own = getattr(self, "cache_key", None)
        return [own] if own else []


class IngestRecord(Record):
    stage = "ingest"

    cache_keys: list[str] = Field(validation_alias="keys", serialization_alias="keys")
    """A table per input file, in order."""
    rows: int
    ignored: dict[str, int]
    rejected: dict[str, int]
    rejected_rows: list[str]
    """The folders that hold them."""
    newest: int | None
    has_feedback: bool
    unused_columns: list[str]
    files_read: int
    excused: dict[str, str] = Field(default_factory=dict)
    """What is wrong with each file that an earlier date has met, and that no longer stops a run."""

    @property
    def tables(self) -> list[str]:
        return self.cache_keys


class SessionizeRecord(Record):
    stage = "sessionize"

    days: dict[int, str]
    """The cache key of each day's table."""
    days_done: int
    outside_window: int
    duplicates: int

    @property
    def tables(self) -> list[str]:
        return list(self.days.values())


class DataCheck(Stored):
    """What the gate is told of the night's data. Each finding has its cause and its remedy."""

    faults: list[str] = Field(default_factory=list)
    """What is wrong with data that the model has learnt from."""
    differences: list[str] = Field(default_factory=list)
    """How the input falls short of the champion's, which a person may have meant."""
    left_out: dict[date, str] = Field(default_factory=dict)
    """Why the model has not learnt from each of these days."""
    nothing_new: bool = False
    """The date is later than the champion's, but no play has come since."""

    def left_out_notes(self) -> list[str]:
        return [
            f"{day} is left out: {fault}. Mend its logs or, if they are sound, run once with "
            f"--set promote.accept_days={day}"
            for day, fault in self.left_out.items()
        ]


class DatasetRecord(Record):
    stage = "dataset"

    cache_key: CacheKey
    parent: int | None
    """The version that a warm start continues from."""
    reason: str
    tracks: int
    funnel: Funnel
    check: DataCheck = DataCheck()


class TreeRecord(Record):
    stage = "tree"

    cache_key: str | None = Field(validation_alias="key", serialization_alias="key")
    """None for a warm start, which grafts new tracks onto its parent's tree."""


class TrainRecord(Record, TrainFacts):
    stage = "train"

    cache_key: CacheKey


class EvaluateRecord(Record, EvaluateFacts):
    stage = "evaluate"

    cache_key: CacheKey
    run_id: str
    """MLflow's, as is `experiment_id`."""
    experiment_id: str = ""


class RegisterRecord(Record):
    stage = "register"

    version: int


class PromoteRecord(Record):
    stage = "promote"

    promoted: bool
    reason: str
    alarm: str = ""
    """The message with which the run fails, if it does."""
    transient: bool = False
    """Another try may end otherwise."""


class PublishRecord(Record):
    stage = "publish"

    folder: str
    listeners: int
    version: int


RECORDS: dict[str, type[Record]] = {kind.stage: kind for kind in Record.__subclasses__()}
