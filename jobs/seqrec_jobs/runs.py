"""One night's run: its date, its settings, and what each of its stages has recorded so far."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seqrec_jobs import files
from seqrec_jobs.config import Config, flatten
from seqrec_jobs.settings import Settings
from seqrec_jobs.stages import STAGES
from seqrec_jobs.tables import Store, Table, key_of
from seqrec_model.errors import SeqrecError

if TYPE_CHECKING:
    from seqrec_jobs.training.registry import Registry

DAY_MS = 86_400_000
EPOCH = date(1970, 1, 1)
OPERATIONAL = (
    *("input.path", "input.tracks", "input.max_rejected_share", "promote.", "publish."),
    *("schedule.", "spark.", "storage.", "mlflow.", "train.queue", "train.nodes"),
    *("train.rendezvous", "train.processes", "train.timeout_minutes", "train.checkpoint_minutes"),
    "train.device",
)
"""Settings that say where and how a model is made, not which model."""

Record = dict[str, Any]


def day_number(day: date) -> int:
    return (day - EPOCH).days


def day_of(number: int) -> date:
    return EPOCH + timedelta(days=number)


def time_of(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


def recipe(settings: Settings) -> dict[str, Any]:
    """Return, by dotted key, the settings that decide which model is made."""
    flat = flatten(asdict(settings))
    return {key: value for key, value in flat.items() if not key.startswith(OPERATIONAL)}


@dataclass(frozen=True)
class Options:
    """What a stage's command line says besides settings."""

    reprocess: bool = False
    node_rank: int = 0
    scheduled: bool = False
    promote: bool = False
    sweep: str = ""
    """The name of the sweep that the run belongs to. Such a run trains from nothing."""
    name: str = ""
    """Of the MLflow run; by default the date and the overrides."""


@dataclass(frozen=True)
class Run:
    config: Config
    as_of: date
    id: str = ""
    options: Options = field(default_factory=Options)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @cached_property
    def store(self) -> Store:
        return Store.of(self.config)

    @cached_property
    def registry(self) -> "Registry":
        from seqrec_jobs.training.registry import Registry

        return Registry(self.config)

    @property
    def days(self) -> range:
        """The window, as day numbers."""
        end = day_number(self.as_of)
        return range(end - self.settings.dataset.window_days, end)

    def record(self, stage: str) -> Record:
        content = files.read_bytes(self._address(stage))
        if content is None:
            raise SeqrecError(
                f"Stage {stage} has not run for {self.as_of} with these settings. Run it first: "
                f"seqrec {stage} --as-of {self.as_of}"
            )
        record: Record = json.loads(content)
        return record

    def table(self, stage: str) -> Table:
        """Return the table of a stage that makes one, and names it after itself."""
        return self.store.get(stage, self.record(stage)["key"])

    def stage_seconds(self) -> dict[str, float]:
        """Return the time of each stage that has run."""
        found = {stage: files.read_bytes(self._address(stage)) for stage in STAGES}
        return {stage: json.loads(text)["stage_seconds"] for stage, text in found.items() if text}

    def save(self, stage: str, record: Record) -> None:
        files.write_bytes(self._address(stage), json.dumps(record).encode())

    def _address(self, stage: str) -> str:
        name = f"{self.as_of}-{key_of(self.id, recipe(self.settings))}"
        return f"{self.store.root}/runs/{name}/{stage}.json"
