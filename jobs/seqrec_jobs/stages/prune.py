"""Remove old versions, and whatever no kept version, running job or next night needs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import (
    TABLES,
    DatasetFacts,
)
from seqrec_jobs.storage.leases import holders, lease
from seqrec_jobs.storage.records import (
    RECORDS,
    DatasetRecord,
    IngestRecord,
    Record,
    RegisterRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError

PATIENCE_SECONDS = 48 * 3600
"""An unfinished run may be between stages or retries; after this long it is given up."""

Records = dict[str, Record]
"""One run's, by stage."""


@dataclass(frozen=True)
class Pruned:
    versions: list[int]
    folders: int
    bytes: int


def prune(config: Config, keep: int, *, dry_run: bool) -> Pruned:
    if keep < 0:
        raise SeqrecError("--keep cannot be negative.")
    store, registry = Store.of(config), Registry(config, create=False)
    with lease(store, "prune"), registry.lock("promote"):
        if running := [name for name in holders(store) if name != "prune"]:
            raise SeqrecError(
                f"Stage {running[0]} is running, so nothing was removed. Try again after it."
            )
        if others := sorted(store.claimants() - {registry.name}):
            raise SeqrecError(
                f"The model {others[0]} has tables in {store.root} too, so nothing was removed. "
                "Give each pipeline its own home and storage.root. If that model is retired, "
                f"delete {store.root}/models/{others[0]}.json."
            )
        runs = _runs(store)
        active = {
            name
            for name, (records, changed) in runs.items()
            if "promote" not in records and time.time() - changed < PATIENCE_SECONDS
        }
        # The next night reuses the files and days of the latest date that was run.
        finished = [name for name in runs if "promote" in runs[name][0]]
        latest = sorted(finished, key=lambda name: (name[:10], runs[name][1]))[-1:]
        versions = registry.versions()
        wanted = {version.number for version in versions[:keep]} | set(registry.aliases().values())
        tables: set[tuple[str, str]] = set()
        for name in {*active, *latest}:
            for record in runs[name][0].values():
                if name in active or isinstance(record, IngestRecord | SessionizeRecord):
                    tables |= {(record.stage, key) for key in record.tables}
                if name in active and isinstance(record, DatasetRecord) and record.parent:
                    wanted.add(record.parent)
                if name in active and isinstance(record, RegisterRecord):
                    wanted.add(record.version)
        for version in versions:
            if version.number in wanted and (dataset := store.find(DatasetFacts, version.dataset)):
                tables |= {
                    ("dataset", dataset.cache_key),
                    *(("sessionize", key) for key in dataset.facts.days.values()),
                }

        doomed = [version for version in versions if version.number not in wanted]
        folders = [f"{store.root}/runs/{name}" for name in runs if name not in {*active, *latest}]
        folders += _unneeded(store, tables)
        folders += _local_leftovers(
            config, store, [v for v in versions if v.number in wanted], busy=bool(active)
        )
        size = sum(map(_size, folders)) + sum(_size(registry.address(v)) for v in doomed)
        if not dry_run:
            for version in doomed:
                registry.remove(version)
            for folder in folders:
                files.remove_file(
                    f"{folder}/manifest.json"
                )  # first, so that no half table is found
                files.remove_folder(folder)
    return Pruned([version.number for version in doomed], len(folders), size)


def _runs(store: Store) -> dict[str, tuple[Records, float]]:
    """Return each run's records, and when it last wrote one."""
    runs = {}
    for folder in files.entries(f"{store.root}/runs"):
        address = f"{store.root}/runs/{folder.base_name}"
        found = [entry for entry in files.entries(address) if entry.extension == "json"]
        records = {
            stage: kind.model_validate_json(content)
            for stage, kind in RECORDS.items()
            if (content := files.read_bytes(f"{address}/{stage}.json"))
        }
        runs[folder.base_name] = (
            records,
            max((entry.mtime_ns / 1e9 for entry in found), default=0.0),
        )
    return runs


def _unneeded(store: Store, needed: set[tuple[str, str]]) -> Iterator[str]:
    """Yield whole tables, and in the needed ones the attempts that no manifest names."""
    for kind in TABLES:
        name = kind.stage
        for entry in files.entries(f"{store.root}/{name}"):
            address = f"{store.root}/{name}/{entry.base_name}"
            table = store.find(kind, entry.base_name) if (name, entry.base_name) in needed else None
            if table is None:
                yield address
                continue
            attempts = (f"{address}/{e.base_name}" for e in files.entries(address) if not e.is_file)
            yield from (attempt for attempt in attempts if attempt != table.folder)


def _local_leftovers(config: Config, store: Store, kept: list[Version], *, busy: bool) -> list[str]:
    """Downloads, scratch space and, unless a run may yet resume from them, checkpoints."""
    models = {version.cache_key for version in kept}
    paths = [path for path in store.cache.glob("*") if path.name != "models"]
    paths += [path for path in store.cache.glob("models/*") if path.name not in models]
    return list(map(str, paths + ([] if busy else list(config.home.glob("training/*")))))


def _size(address: str) -> int:
    """Count bytes, except behind an MLflow server."""
    if not address.startswith(("/", "file://", files.S3)):
        return 0
    return sum(
        entry.size or 0 for entry in files.entries(address.removeprefix("file://"), recursive=True)
    )
