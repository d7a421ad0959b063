"""The batches that `publish` has written, which of them is current, and changes to them."""

import re
import uuid
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.loading import Config
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.facts import Stored
from seqrec_jobs.storage.records import PublishRecord
from seqrec_jobs.storage.runs import stored_runs
from seqrec_jobs.storage.tables import Store, cache_key
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.runtime.disk import sync

NAME = re.compile(r"\d{4}-\d\d-\d\d-v(\d+)")
CURRENT = "current"
SUCCESS, WITHDRAWN = "_SUCCESS", "_WITHDRAWN"
"""A whole batch has one of these files, which holds its name."""


class Batch(NamedTuple):
    place: str
    name: str

    @property
    def folder(self) -> str:
        return f"{self.place}/{self.name}"

    @property
    def version(self) -> int:
        return int(self.name.rpartition("-v")[2])

    def has(self, mark: str) -> bool:
        return files.read_bytes(f"{self.folder}/{mark}") is not None

    def mark(self, mark: str) -> None:
        files.write_bytes(f"{self.folder}/{mark}", self.name.encode())
        files.remove_file(f"{self.folder}/{WITHDRAWN if mark == SUCCESS else SUCCESS}")


class Note(Stored):
    """That this pipeline wrote a batch, so that any later command can find it."""

    format: int = 1
    place: str
    """Relative to the home if it is in there, so that it moves with the home."""
    name: str
    home: str
    """Where the home was then."""


def note(config: Config, batch: Batch) -> None:
    place = Path(batch.place)
    given = str(place.relative_to(config.home)) if place.is_relative_to(config.home) else None
    found = Note(place=given or batch.place, name=batch.name, home=str(config.home))
    address = f"{Store.of(config).root}/batches/{cache_key(found.place, found.name)}.json"
    files.write_bytes(address, found.model_dump_json().encode())


def noted(config: Config, *, in_a_copy: bool = False) -> dict[str, Batch]:
    """Return the batches that have notes, by the note's address.

    A copy of a home has only those that were copied with it, and those that it wrote.
    """
    folder, found = f"{Store.of(config).root}/batches", {}
    for entry in files.entries(folder):
        if given := Note.parse(files.read_bytes(address := f"{folder}/{entry.base_name}")):
            remote = files.is_remote(given.place)
            place = given.place if remote else str(config.home / given.place)
            if not in_a_copy or place != given.place or given.home == str(config.home):
                found[address] = Batch(place, given.name)
    return found


def places(config: Config, *, in_a_copy: bool = False) -> list[str]:
    """Return `publish.path`, and every folder that a run has published to."""
    found = {files.absolute(path) for path in [config.settings.publish.path] if path}
    for run in stored_runs(Store.of(config)):  # seqrec 0.1.0 wrote no notes
        if isinstance(record := run.records.get(PublishRecord.stage), PublishRecord):
            found.add(record.folder.rpartition("/")[0])
    found = {place for place in found if not in_a_copy or Path(place).is_relative_to(config.home)}
    return sorted(found | {batch.place for batch in noted(config, in_a_copy=in_a_copy).values()})


def batches_in(place: str) -> list[Batch]:
    """Oldest first."""
    names = (entry.base_name for entry in files.entries(place))
    return [Batch(place, name) for name in names if NAME.fullmatch(name)]


def folders_in(place: str) -> list[str]:
    """Return each folder that holds a batch's files: `current` too, unless that is a link."""
    copied = current(place) and not Path(place, CURRENT).is_symlink()
    return [batch.folder for batch in batches_in(place)] + [f"{place}/{CURRENT}"] * bool(copied)


def current(place: str) -> Batch | None:
    marks = (files.read_bytes(f"{place}/{CURRENT}/{mark}") for mark in (SUCCESS, WITHDRAWN))
    name = next(filter(None, marks), b"").decode(errors="replace")
    return Batch(place, name) if NAME.fullmatch(name) else None


def follow_champion(place: str, champion: int, rolled_back: Collection[int] = ()) -> None:
    """Make the champion's newest batch current, and withdraw those of rolled-back versions."""
    whole = [batch for batch in batches_in(place) if batch.has(SUCCESS) or batch.has(WITHDRAWN)]
    for batch in [batch for batch in whole if batch.version == champion][-1:]:
        batch.mark(SUCCESS)
        if not _linked(batch):
            _copy(batch)
    for batch in whole:
        if batch.version in rolled_back:
            batch.mark(WITHDRAWN)


def _linked(batch: Batch) -> bool:
    """Point `current` at the batch in one step, where there are links."""
    if files.is_remote(batch.place):
        return False
    link = Path(batch.place, f".{uuid.uuid4().hex[:8]}{files.PARTIAL}")
    try:
        link.symlink_to(batch.name)
        link.replace(link.with_name(CURRENT))
    except OSError:
        link.unlink(missing_ok=True)
        if link.with_name(CURRENT).is_symlink():  # a copy would go into the batch that it names
            raise
        return False
    sync(link.parent)
    return True


def _copy(batch: Batch) -> None:
    target = f"{batch.place}/{CURRENT}"
    names = {entry.base_name for entry in files.entries(batch.folder)} - {SUCCESS}
    stale = {entry.base_name for entry in files.entries(target) if entry.extension == "parquet"}
    for name in (SUCCESS, *stale - names):
        files.remove_file(f"{target}/{name}")
    for name in (*names, SUCCESS):
        files.write_bytes(f"{target}/{name}", files.read_bytes(f"{batch.folder}/{name}") or b"")


def rewrite(batch: str, change: Callable[[pa.Table], pa.Table]) -> bool:
    """Replace, each in one step, the files that `change` alters. Return whether there were any."""
    changed = False
    for entry in files.entries(batch):
        if entry.extension == "parquet":
            before = files.open_parquet(f"{batch}/{entry.base_name}").read().cast(schemas.PUBLISHED)
            if not (after := change(before)).equals(before):
                files.write_parquet(f"{batch}/{entry.base_name}", after)
                changed = True
    return changed


def without_tracks(ids: pa.Array, rows: pa.Table) -> pa.Table:
    for name in ("tracks", "playlist"):
        lists = rows[name].combine_chunks()
        kept = pc.invert(pc.is_in(lists.flatten().field("track_id"), ids))
        offsets = offsets_of(np.array(kept))[offsets_of(lists.value_lengths().to_numpy())]
        column = pa.ListArray.from_arrays(offsets, lists.flatten().filter(kept))
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows
