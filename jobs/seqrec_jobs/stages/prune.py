"""Remove old versions, and whatever no kept version, running job or next night needs."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import KEEP_VERSIONS
from seqrec_jobs.registry.champion import reconcile
from seqrec_jobs.registry.client import FORMAT, Registry, Version
from seqrec_jobs.registry.failures import explained
from seqrec_jobs.registry.lineage import LINEAGE
from seqrec_jobs.registry.relocation import local_path
from seqrec_jobs.storage import files
from seqrec_jobs.storage.batches import current, noted
from seqrec_jobs.storage.facts import TABLES, DatasetFacts, DayFacts, FileFacts, WeekFacts
from seqrec_jobs.storage.home import TASK_LOGS, inherited
from seqrec_jobs.storage.leases import removing
from seqrec_jobs.storage.records import DatasetRecord, PromoteRecord, RegisterRecord
from seqrec_jobs.storage.runs import StoredRun, stored_runs
from seqrec_jobs.storage.tables import MANIFEST, PATIENCE_SECONDS, STAGING, Store, abandoned
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")
LOG_SECONDS = 30 * 24 * 3600

Tables = set[tuple[str, str]]
"""By stage and cache key."""


@dataclass(frozen=True)
class Pruned:
    versions: list[int]
    folders: int
    bytes: int


NOTHING = Pruned([], 0, 0)


def prune_nightly(config: Config) -> Pruned:
    """Prune as every run does at its end. What stops it is no reason for the run to fail."""
    keep = config.settings.schedule.keep_versions
    if keep == 0 or not Registry.exists(config):
        return NOTHING
    try:
        with explained(config):
            return prune(config, keep or KEEP_VERSIONS, nightly=True, spare_inherited=keep is None)
    except (SeqrecError, OSError) as error:
        log.warning("Not pruned this time: %s", error)
        return NOTHING


def prune(
    config: Config,
    keep: int,
    *,
    dry_run: bool = False,
    nightly: bool = False,
    spare_inherited: bool = False,
) -> Pruned:
    """Keep the newest versions and those with an alias.

    `nightly` also keeps as many former champions, which refused versions would otherwise push out,
    and all of the last run, so that any of its tasks can be cleared.
    """
    if keep < 0:
        raise SeqrecError("--keep cannot be negative.")
    store, registry = Store.of(config), Registry(config, create=False)
    with removing(config, "prune"), registry.lock("promote"):
        require_sole_owner(store, registry)
        reconcile(registry)
        runs = stored_runs(store)
        finished = [run for run in runs if PromoteRecord.stage in run.records]
        active = [
            run
            for run in runs
            if run not in finished and time.time() - run.changed < PATIENCE_SECONDS
        ]
        whole = active + sorted(finished, key=lambda run: run.changed)[-1:] * nightly
        # The next night reuses files, days and weeks of the latest date, or of the last sound one.
        by_date = sorted(finished, key=lambda run: (run.name[:10], run.changed))
        latest = by_date[-1:] + [run for run in by_date if _promoted(run)][-1:]

        versions = registry.versions()
        wanted = {v.number for v in versions[:keep] + registry.served()[:keep] * nightly}
        wanted |= {*registry.aliases().values(), *_versions_of(whole)}
        wanted |= {
            v.number for v in versions if spare_inherited and v.tags["format"] != str(FORMAT)
        }
        wanted |= {v.number for v in versions if v.number not in wanted and registry.is_shared(v)}
        kept = [version for version in versions if version.number in wanted]
        doomed = [version for version in versions if version.number not in wanted]
        registry.require_own([registry.address(version) for version in doomed])

        needed = _tables_of(whole) | tables_of_versions(store, kept)
        needed |= {t for t in _tables_of(latest) if t[0] in (FileFacts.stage, DayFacts.stage)}
        needed |= (weeks := _weeks_of(store, whole + latest))
        downloads = {version.cache_key for version in kept} | {key for _, key in weeks}
        batches = _old_batches(registry, keep, wanted)
        folders = [
            *(run.folder for run in runs if run not in whole + latest),
            *unneeded(store, needed),
            *_local_leftovers(config, store, downloads, busy=bool(active)),
            *batches.values(),
        ]
        spared = inherited(config) if spare_inherited else set()
        folders = [folder for folder in folders if folder not in spared]
        models = (str(local_path(a) or a) for a in map(registry.address, doomed))
        size = sum(
            files.size_of(f) for f in (*folders, *models) if f.startswith(("/", *files.SCHEMES))
        )
        if not dry_run:
            for folder in folders:  # first, as MLflow's store may need room to delete
                remove(folder)
            for address in batches:
                files.remove_file(address)
            for version in doomed:
                if all(version.run_id != other.run_id for other in kept):
                    registry.remove_run_files(version.run_id, "plots", LINEAGE)
                registry.remove(version)
    return Pruned([version.number for version in doomed], len(folders), size)


def require_sole_owner(store: Store, registry: Registry) -> None:
    registry.require_own([store.root])
    if others := sorted(store.claimants() - {registry.name}):
        raise SeqrecError(
            f"The model {others[0]} has tables in {store.root} too, so nothing was removed. "
            "Give each pipeline its own home and storage.root. If that model is retired, "
            f"delete {store.root}/models/{others[0]}.json."
        )


def remove(folder: str) -> None:
    files.remove_file(f"{folder}/{MANIFEST}")  # first, so that no half table is found
    files.remove_folder(folder)


def tables_of_versions(store: Store, versions: list[Version]) -> Tables:
    """Each has its profiles in a dataset, and the gate compares with that dataset's days."""
    tables: Tables = set()
    for version in versions:
        if dataset := store.peek(DatasetFacts, version.tags.get("dataset", "none")):
            tables.add((DatasetFacts.stage, dataset.cache_key))
            tables |= {(DayFacts.stage, key) for key in dataset.facts.days.values()}
    return tables


def unneeded(store: Store, needed: Tables) -> Iterator[str]:
    """Yield whole tables, and in the needed ones the attempts that no manifest names."""
    staging = f"{store.root}/{STAGING}"
    yield from (f"{staging}/{entry.base_name}" for entry in files.entries(staging))
    for kind in TABLES:
        for key in store.keys(kind):
            address = f"{store.root}/{kind.stage}/{key}"
            table = store.peek(kind, key) if (kind.stage, key) in needed else None
            if table is None:
                yield address
                continue
            attempts = (f"{address}/{e.base_name}" for e in files.entries(address) if not e.is_file)
            yield from (attempt for attempt in attempts if attempt != table.folder)


def _promoted(run: StoredRun) -> bool:
    return any(isinstance(r, PromoteRecord) and r.promoted for r in run.records.values())


def _tables_of(runs: list[StoredRun]) -> Tables:
    return {(r.stage, key) for run in runs for r in run.records.values() for key in r.tables}


def _weeks_of(store: Store, runs: list[StoredRun]) -> Tables:
    keys = (key for stage, key in _tables_of(runs) if stage == DatasetFacts.stage)
    datasets = filter(None, (store.peek(DatasetFacts, key) for key in keys))
    return {(WeekFacts.stage, key) for dataset in datasets for key in dataset.facts.weeks}


def _versions_of(runs: list[StoredRun]) -> Iterator[int]:
    for record in (record for run in runs for record in run.records.values()):
        if isinstance(record, DatasetRecord) and record.parent:
            yield record.parent
        if isinstance(record, RegisterRecord):
            yield record.version


def _old_batches(registry: Registry, keep: int, versions: set[int]) -> dict[str, str]:
    """Return by note all batches but the newest, the current one, and each kept version's last."""
    batches = noted(registry.config, in_a_copy=registry.original is not None)
    kept = set()
    for place in {batch.place for batch in batches.values()}:
        there = sorted(batch for batch in batches.values() if batch.place == place)
        last = {batch.version: batch for batch in there if batch.version in versions}
        kept |= {*there[::-1][:keep], *last.values(), current(place)}
    return {address: batch.folder for address, batch in batches.items() if batch not in kept}


def _local_leftovers(config: Config, store: Store, wanted: set[str], *, busy: bool) -> list[str]:
    """Other downloads, scratch space, old logs and, unless a run may yet resume, checkpoints."""
    paths = [path for path in store.cache.glob("*/*") if path.name not in wanted]
    paths += [] if busy else config.home.glob("training/*")
    for parent in (path for pattern in TASK_LOGS for path in config.home.glob(pattern)):
        paths += abandoned(parent, LOG_SECONDS)
    return [str(path) for path in paths if path.is_dir() and not path.is_symlink()]
