"""Keep a table for each source of input. Large files are read by many tasks; small ones share."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import xxhash

from seqrec_jobs.config.loading import Config
from seqrec_jobs.reading.plays import FUTURE
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.tracks import tracks_identity
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.spark.warehouse import UNDATED
from seqrec_jobs.storage import files
from seqrec_jobs.storage.facts import FileFacts
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.tables import Draft, Store, Table, cache_key
from seqrec_jobs.transforms.input_file import Reader, joined_facts
from seqrec_jobs.transforms.origins import ROW_BYTES, Origin, origin_of
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")
SMALL_BYTES, MANY_SMALL, USUAL_GROUP = 1 << 17, 200, 64
OPENING_ROWS = 50_000
"""As many are read in the time that it takes to open a file."""
Choice = Callable[[list[SourceFile]], list[SourceFile]]


@dataclass(frozen=True)
class Input:
    """Every source, in order."""

    tables: dict[SourceFile, Table[FileFacts]]
    unreadable: dict[SourceFile, str]
    """With the reason."""
    files_read: int


@dataclass(frozen=True)
class Group(SourceFile):
    """Small files that share a table."""

    members: tuple[SourceFile, ...] = ()


class _Task(NamedTuple):
    draft: Draft
    source: SourceFile
    number: int
    alone: bool


def read_input(
    config: Config,
    cluster: Cluster | None,
    *,
    reprocess: bool = False,
    choose: Choice = list,
    since: int = UNDATED,
) -> Input:
    """Make the tables that are missing. Without a cluster, read their sources here.

    `choose` picks those to read now, and the rest are left out, as are a warehouse's days before
    `since`.
    """
    settings, store = config.settings.input, Store.of(config)
    lengths = "none"
    with suppress(SeqrecError):  # whatever needs the tracks file will say what is wrong with it
        lengths = cache_key(tracks_identity(settings), settings.tracks_encoding)
    reader = Reader(settings, Forgotten.of(config), datetime.now(UTC), lengths)
    with store.staging() as staging:
        origin = origin_of(config.settings, staging, since)
        read = partial(_read, store, reader, origin, cluster, reprocess)
        found = read(choose, list(_grouped(origin.sources)) if settings.path else origin.sources)
        apart = [
            source.members[place]
            for source, table in found.tables.items()
            if isinstance(source, Group)
            for place in table.facts.apart
        ]
        if not apart:
            return found
        more = read(list, apart)
    return Input(found.tables | more.tables, found.unreadable | more.unreadable, found.files_read)


def _grouped(sources: list[SourceFile]) -> Iterator[SourceFile]:
    """A group ends after a file by that file's own name, so one more file changes one group."""
    if sum(source.size < SMALL_BYTES for source in sources) < MANY_SMALL:
        yield from sources
        return
    held: list[SourceFile] = []
    for source, following in zip(sources, [*sources[1:], None], strict=True):
        held.append(source)
        if (
            following is None
            or max(source.size, following.size) >= SMALL_BYTES
            or xxhash.xxh3_64_intdigest(source.address.encode(errors="replace")) % USUAL_GROUP == 0
            or len(held) == 4 * USUAL_GROUP
        ):
            size, changed = sum(s.size for s in held), max(s.modified_ns for s in held)
            revision = cache_key([member.identity for member in held])
            group = Group(source.address, size, changed, revision, members=tuple(held))
            yield group if len(held) > 1 else source
            held = []


def _read(
    store: Store,
    reader: Reader,
    origin: Origin,
    cluster: Cluster | None,
    reprocess: bool,
    choose: Choice,
    sources: list[SourceFile],
) -> Input:
    reading = replace(
        reader.settings, path="", table="", tracks="", tracks_encoding="", max_rejected_share=0
    )
    without = [reader.forgotten.fingerprint] if reader.forgotten.listeners else []
    keys = {source: cache_key(source.identity, reading, *without) for source in sources}
    found = {s: None if reprocess else store.find(FileFacts, key) for s, key in keys.items()}
    tables = {s: table for s, table in found.items() if table and _is_current(table.facts, reader)}
    missing = [source for source in sources if source not in tables]
    log.info("Input files: %d read before, %d new or changed", _count(tables), _count(missing))
    chosen = set(choose(missing))
    drafts = {s: store.draft(FileFacts, keys[s]) for s in missing if s in chosen}

    tasks = [
        _Task(draft, part, number, len(parts) == 1)
        for draft, parts in zip(drafts.values(), origin.parts(list(drafts)), strict=True)
        for number, part in enumerate(parts)
    ]
    work, made = partial(_do, store, reader), defaultdict(list)
    sizes = [_cost(task.source) for task in tasks]
    outcomes = cluster.map("Read input files", work, tasks, sizes) if cluster else map(work, tasks)
    for task, outcome in zip(tasks, outcomes, strict=True):
        made[task.draft].append(outcome)
    unreadable = {}
    for source, draft in drafts.items():
        if faults := [outcome for outcome in made[draft] if isinstance(outcome, str)]:
            files.remove_folder(draft.folder)
            unreadable[source] = faults[0]
        elif len(made[draft]) == 1:
            tables[source] = store.get(FileFacts, draft.cache_key)
        else:
            spans = [outcome for outcome in made[draft] if not isinstance(outcome, str)]
            tables[source] = store.commit(draft, joined_facts(spans, reader.now.date()))
    return Input({s: tables[s] for s in sources if s in tables}, unreadable, _count(drafts))


def _is_current(facts: FileFacts, reader: Reader) -> bool:
    # Plays that were in the future when the file was read may be in the past by now.
    stale = FUTURE in facts.rejected and facts.read_on != reader.now.date()
    return not stale and facts.lengths in ("", reader.lengths)


def _do(store: Store, reader: Reader, task: _Task) -> FileFacts | str:
    """Commit the table too, if this is all of it."""
    draft, source, number, alone = task
    facts = (
        reader.small_files(draft, source.members)
        if isinstance(source, Group)
        else reader.file(draft, source, number)
    )
    if alone and not isinstance(facts, str):
        store.commit(draft, facts)
    return facts


def _count(sources: Iterable[SourceFile]) -> int:
    return sum(len(source.members) if isinstance(source, Group) else 1 for source in sources)


def _cost(source: SourceFile) -> int:
    """Guess it, in plays."""
    if (span := source.span) is None:
        return source.size // ROW_BYTES + OPENING_ROWS * _count([source])
    return (span.stop - span.start) // (ROW_BYTES if span.header else 1)
