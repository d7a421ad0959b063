"""Remove old versions, and whatever no kept version, running job or next night needs."""

import json
import time
from collections.abc import Iterator

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from seqrec_jobs import files
from seqrec_jobs.config import Config
from seqrec_jobs.leases import holders, lease
from seqrec_jobs.runs import Record
from seqrec_jobs.tables import Store
from seqrec_jobs.training.registry import Registry, Version
from seqrec_model.errors import SeqrecError

TABLES = ("ingest", "sessionize", "dataset", "tree", "train", "evaluate")
PATIENCE_SECONDS = 48 * 3600
"""An unfinished run may be between stages or retries; after this long it is given up."""

Records = dict[str, Record]
"""One run's, by stage."""


def prune(config: Config, keep: int, *, dry_run: bool) -> Record:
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
            records = runs[name][0]
            tables |= _tables_of(records, TABLES if name in active else TABLES[:2])
            if name in active:
                wanted |= {
                    records.get("dataset", {}).get("parent", 0),
                    records.get("register", {}).get("version", 0),
                }
        for version in versions:
            if version.number in wanted and (dataset := store.find("dataset", version.dataset)):
                tables |= {
                    ("dataset", dataset.key),
                    *(("sessionize", key) for key in dataset.facts["days"].values()),
                }

        doomed = [version for version in versions if version.number not in wanted]
        folders = [f"{store.root}/runs/{name}" for name in runs if name not in {*active, *latest}]
        folders += _unneeded(store, tables)
        folders += _local_leftovers(
            config, store, [v for v in versions if v.number in wanted], busy=bool(active)
        )
        size = sum(map(_size, folders)) + sum(_size(_artifacts(registry, v)) for v in doomed)
        if not dry_run:
            for version in doomed:
                _remove_version(registry, version)
            for folder in folders:
                files.remove_file(
                    f"{folder}/manifest.json"
                )  # first, so that no half table is found
                files.remove_folder(folder)
    return {
        "versions": [version.number for version in doomed],
        "folders": len(folders),
        "bytes": size,
    }


def _runs(store: Store) -> dict[str, tuple[Records, float]]:
    """Return each run's records, and when it last wrote one."""
    runs = {}
    for folder in files.entries(f"{store.root}/runs"):
        address = f"{store.root}/runs/{folder.base_name}"
        found = [entry for entry in files.entries(address) if entry.extension == "json"]
        records = {
            entry.base_name.removesuffix(".json"): json.loads(
                files.read_bytes(f"{address}/{entry.base_name}") or b"{}"
            )
            for entry in found
        }
        runs[folder.base_name] = (
            records,
            max((entry.mtime_ns / 1e9 for entry in found), default=0.0),
        )
    return runs


def _tables_of(records: Records, stages: tuple[str, ...]) -> set[tuple[str, str]]:
    tables = set()
    for stage in stages:
        record = records.get(stage, {})
        keys = [record.get("key"), *record.get("keys", []), *record.get("days", {}).values()]
        tables |= {(stage, key) for key in keys if key}
    return tables


def _unneeded(store: Store, needed: set[tuple[str, str]]) -> Iterator[str]:
    """Yield whole tables, and in the needed ones the attempts that no manifest names."""
    for name in TABLES:
        for entry in files.entries(f"{store.root}/{name}"):
            address = f"{store.root}/{name}/{entry.base_name}"
            table = store.find(name, entry.base_name) if (name, entry.base_name) in needed else None
            if table is None:
                yield address
                continue
            attempts = (f"{address}/{e.base_name}" for e in files.entries(address) if not e.is_file)
            yield from (attempt for attempt in attempts if attempt != table.folder)


def _local_leftovers(config: Config, store: Store, kept: list[Version], *, busy: bool) -> list[str]:
    """Downloads, scratch space and, unless a run may yet resume from them, checkpoints."""
    models = {version.tags["key"] for version in kept}
    paths = [path for path in store.cache.glob("*") if path.name != "models"]
    paths += [path for path in store.cache.glob("models/*") if path.name not in models]
    return list(map(str, paths + ([] if busy else list(config.home.glob("training/*")))))


def _artifacts(registry: Registry, version: Version) -> str:
    return str(registry.client.get_model_version_download_uri(registry.name, str(version.number)))


def _size(address: str) -> int:
    """Count bytes, except behind an MLflow server."""
    if not address.startswith(("/", "file://", files.S3)):
        return 0
    return sum(
        entry.size or 0 for entry in files.entries(address.removeprefix("file://"), recursive=True)
    )


def _remove_version(registry: Registry, version: Version) -> None:
    """Its MLflow run stays, with the metrics."""
    repository = get_artifact_repository(_artifacts(registry, version), registry.uri)
    registry.client.delete_model_version(registry.name, str(version.number))
    registry.client.delete_logged_model(version.source.removeprefix("models:/"))
    repository.delete_artifacts()
