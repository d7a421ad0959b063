"""One night's run: its date, its settings, and what each of its stages has recorded so far."""

import json
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TypeVar

from seqrec_jobs.config.loading import Config, flatten
from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.config.settings import Settings
from seqrec_jobs.storage import files
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.records import RECORDS, IngestRecord, Record
from seqrec_jobs.storage.tables import Store, cache_key
from seqrec_model.errors import SeqrecError
from seqrec_model.settings import hashed

Kept = TypeVar("Kept", bound=Record)


@dataclass(frozen=True)
class Options:
    """What a stage's command line says besides settings."""

    reprocess: bool = False
    node_rank: int = 0
    promote: bool = False
    sweep: str = ""
    """The name of the sweep that the run belongs to. Such a run trains from nothing."""
    name: str = ""
    """Of the MLflow run; by default the date and the overrides."""
    link: str = ""
    """The address of its page in Airflow."""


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

    @property
    def days(self) -> range:
        """The window, as day numbers."""
        end = day_number(self.as_of)
        return range(end - self.settings.dataset.window_days, end)

    def find(self, kind: type[Kept]) -> Kept | None:
        return kind.parse(files.read_bytes(self._address(kind.stage)))

    def record(self, kind: type[Kept]) -> Kept:
        """Return what an earlier stage recorded."""
        record = self.find(kind)
        if record is None:
            raise SeqrecError(
                f"Stage {kind.stage} has not run for {self.as_of} with these settings. Run it "
                f"first: seqrec {kind.stage} --as-of {self.as_of}"
            )
        return record

    def stage_seconds(self) -> dict[str, float]:
        """Return the time of each stage that has run."""
        records = filter(None, map(self.find, RECORDS.values()))
        return {record.stage: record.stage_seconds for record in records}

    def began(self) -> float:
        """Return when its first stage started, in Unix seconds, or 0."""
        first, folder = self.find(IngestRecord), self._address("").rpartition("/")[0]
        ends = [e.mtime_ns / 1e9 for e in files.entries(folder) if e.base_name == "ingest.json"]
        return ends[0] - first.stage_seconds if first and ends else 0.0

    def save(self, record: Record) -> None:
        files.write_bytes(self._address(record.stage), json.dumps(record.to_json()).encode())

    def _address(self, stage: str) -> str:
        deciding = recipe(self.settings).keys() & flatten(hashed(self.settings)).keys()
        values = {key: value for key, value in recipe(self.settings).items() if key in deciding}
        name = f"{self.as_of}-{cache_key(self.id, values)}"
        return f"{self.store.root}/runs/{name}/{stage}.json"


@dataclass(frozen=True)
class StoredRun:
    """Any run, as its folder of records shows it."""

    name: str
    """It starts with the run's date."""
    folder: str
    records: dict[str, Record]
    changed: float
    """When it last wrote one, in Unix seconds."""


def stored_runs(store: Store) -> list[StoredRun]:
    runs = []
    for entry in files.entries(f"{store.root}/runs"):
        folder = f"{store.root}/runs/{entry.base_name}"
        records = {
            stage: record
            for stage, kind in RECORDS.items()
            if (record := kind.parse(files.read_bytes(f"{folder}/{stage}.json")))
        }
        changed = max((file.mtime_ns / 1e9 for file in files.entries(folder)), default=0.0)
        runs.append(StoredRun(entry.base_name, folder, records, changed))
    return runs
