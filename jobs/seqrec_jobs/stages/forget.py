"""Erase listeners from the home and the batches, and keep them out of later runs.

Only what the registered versions need is rewritten. Every other table can be made again, so it is
removed, which leaves no place to overlook.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.lineage import remove_paths
from seqrec_jobs.stages.prune import remove, require_sole_owner, tables_of_versions, unneeded
from seqrec_jobs.storage import files
from seqrec_jobs.storage.batches import folders_in, places, rewrite
from seqrec_jobs.storage.facts import DatasetFacts, DayFacts
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.home import TASK_LOGS
from seqrec_jobs.storage.leases import removing
from seqrec_jobs.storage.pieces import DAY_GROUP_ROWS, read_day
from seqrec_jobs.storage.played import beside, read_played, write_played
from seqrec_jobs.storage.profiles import Profiles, with_profiles, write_profiles
from seqrec_jobs.storage.records import PromoteRecord, PublishRecord
from seqrec_jobs.storage.runs import stored_runs
from seqrec_jobs.storage.tables import Store, Table
from seqrec_model.data.ids import clean_id
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError

UNREAD = ("cases", "sequences", "profiles/older")
"""The parts of a dataset that have listeners' sessions, and that no version reads."""


@dataclass(frozen=True)
class Erased:
    listeners: int
    not_found: list[str]
    """No version had them. They are kept out of later runs all the same."""
    batches_changed: list[str]
    not_reached: list[str]
    """The home that this one is a copy of, and its folders of batches."""
    versions: list[int]
    """Those whose weights and counts may have learnt from them."""


def forget(config: Config, user_ids: list[str]) -> Erased:
    ids: list[str] = sorted({clean_id(user_id) for user_id in user_ids})
    if "" in ids:
        raise SeqrecError("One of the ids is empty, so nothing was erased.")
    if not (Registry.exists(config) or config.home.is_dir()):
        raise SeqrecError(f"There is no home at {config.home}. Name yours with --home.")
    store, registry = Store.of(config), Registry(config)
    with removing(config, "forget"), registry.lock("promote"):
        require_sole_owner(store, registry)
        forgotten = Forgotten.of(config) + Forgotten.named(ids)
        forgotten.save(config)  # first, so that whatever else happens no run takes them in

        versions = registry.versions()
        needed, found = tables_of_versions(store, versions), set[int]()
        for stage, key in sorted(needed):
            if stage == DayFacts.stage and (day := store.find(DayFacts, key)):
                found |= _from_day(store, day, forgotten)
            elif stage == DatasetFacts.stage and (dataset := with_profiles(store, key)):
                found |= _from_dataset(store, dataset, forgotten)
            else:
                needed.remove((stage, key))
        local = [*store.cache.glob("*"), *config.home.glob("training/*")]
        for folder in [*unneeded(store, needed), *map(str, local)]:
            remove(folder)
        _end_runs(store)
        batches = [b for place in registry.batch_places() for b in folders_in(place)]
        changed = [batch for batch in batches if _from_batch(batch, forgotten)]
        remove_paths(registry)
        _from_logs(config, forgotten)
    not_found = [name for name, key in zip(ids, keys_of(ids), strict=True) if key not in found]
    others = set(places(config)) - set(registry.batch_places())
    not_reached = [str(registry.original), *sorted(others)] if registry.original else []
    return Erased(len(ids), not_found, changed, not_reached, sorted(v.number for v in versions))


def _from_batch(batch: str, forgotten: Forgotten) -> bool:
    def without(rows: pa.Table) -> pa.Table:
        return rows.filter(~forgotten.among(keys_of(rows["user_id"].to_pylist())))

    for entry in files.entries(batch):
        if entry.base_name.endswith(files.PARTIAL):  # left by a kill
            files.remove_file(f"{batch}/{entry.base_name}")
    return rewrite(batch, without)


def _from_day(store: Store, day: Table[DayFacts], forgotten: Forgotten) -> set[int]:
    """Return the keys of those who were in it, as `_from_dataset` does."""
    plays = read_day(day)
    theirs = forgotten.among(plays["user"])
    if theirs.any():
        draft, rest = store.draft(DayFacts, day.cache_key), pa.table(plays).filter(~theirs)
        name = day.facts.files[0]
        files.write_parquet(draft.file(name), rest, row_group_size=DAY_GROUP_ROWS)
        store.commit(draft, day.facts.model_copy(update={"plays": len(rest), "files": [name]}))
    return set(np.unique(plays["user"][theirs]).tolist())


def _from_dataset(store: Store, dataset: Table[DatasetFacts], forgotten: Forgotten) -> set[int]:
    profiles, found = Profiles(dataset), set()
    with store.amending(dataset):
        for name in UNREAD:
            files.remove_folder(dataset.file(name))
        for address in map(profiles.address, range(profiles.parts)):
            keys = keys_of(files.open_parquet(address).read(["user_id"])["user_id"].to_pylist())
            if (theirs := forgotten.among(keys)).any():
                rows = files.open_parquet(address).read().filter(~theirs)
                write_profiles(address, keys[~theirs], rows)
                found |= set(keys[theirs].tolist())
            if content := files.read_bytes(beside(address)):
                played = read_played(pa.py_buffer(content))
                if (theirs := forgotten.among(played["key"].to_numpy())).any():
                    write_played(beside(address), played.filter(~theirs))
    return found


def _end_runs(store: Store) -> None:
    """Leave no run able to go on from a stage that saw them."""
    for run in stored_runs(store):
        for entry in files.entries(run.folder):
            if entry.base_name not in (
                f"{PromoteRecord.stage}.json",
                f"{PublishRecord.stage}.json",
            ):
                files.remove_file(f"{run.folder}/{entry.base_name}")


def _from_logs(config: Config, forgotten: Forgotten) -> None:
    """A failed task's log quotes rejected rows and names files."""
    for path in config.home.glob(f"{TASK_LOGS[0]}/**/*.log"):
        lines = path.read_text(errors="replace").splitlines(keepends=True)
        if (theirs := forgotten.mentioned(lines)).any():
            files.write_bytes(str(path), "".join(np.array(lines, object)[~theirs]).encode())
