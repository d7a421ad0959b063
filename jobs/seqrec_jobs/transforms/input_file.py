"""One input file becomes a table of plays grouped by day.

Each day's rows get a digest of their own, so a file that grew or was corrected makes later stages
redo only the days that differ.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import Chunk, read_plays
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, part_name, take
from seqrec_jobs.storage.facts import (
    DayRows,
    FileFacts,
)
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.pieces import Piece
from seqrec_jobs.storage.tables import Draft, Store
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import NO_DURATION, Flag
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.runtime.arrays import Array, grouping, run_offsets, run_starts


def ingest_file(
    store: Store,
    settings: InputSettings,
    forgotten: Forgotten,
    now: datetime,
    item: tuple[str, SourceFile],
) -> str | None:
    """Return why the file cannot be read, if it cannot."""
    key, source = item
    draft = store.draft(FileFacts, key)
    chunks = (_without(forgotten, chunk) for chunk in read_plays(source, settings, now=now))
    try:
        facts = _write(draft, chunks, source, now.date())
    except SeqrecError as error:
        files.remove_folder(draft.folder)
        if isinstance(error, TransientError):
            raise
        return str(error)
    if forgotten.mentioned([source.address])[0]:
        facts = facts.model_copy(update={"source": ""})
    store.commit(draft, facts)
    return None


def _without(forgotten: Forgotten, chunk: Chunk) -> Chunk:
    """Drop forgotten listeners' rows, and the text of each rejected row that may be theirs."""
    if not forgotten.listeners:
        return chunk
    plays, events = (
        rows.filter(~forgotten.among(_keyed(rows, "user_id")[0]))
        for rows in (chunk.plays, chunk.events)
    )
    rejected = chunk.rejected
    texts = [f"{row['file']} {row['content']}" for row in rejected.to_pylist()]
    theirs = pa.array(forgotten.mentioned(texts))
    for name in ("file", "content"):
        blanked = pc.if_else(theirs, "", rejected[name])
        rejected = rejected.set_column(rejected.schema.get_field_index(name), name, blanked)
    gone = len(chunk.plays) + len(chunk.events) - len(plays) - len(events)
    ignored = chunk.ignored | ({"a forgotten listener": gone} if gone else {})
    return replace(chunk, plays=plays, events=events, rejected=rejected, ignored=ignored)


def _write(draft: Draft, given: Iterable[Chunk], source: SourceFile, today: date) -> FileFacts:
    rows, chunks = 0, 0
    plays, events = (
        _DayWriter(draft, "plays", schemas.KEYED_PLAYS),
        _DayWriter(draft, "events", schemas.KEYED_EVENTS),
    )
    ignored: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    examples: list[dict[str, Any]] = []
    unused: set[str] = set()
    has_feedback = False
    for chunk in given:
        name = part_name(chunks)
        users, listeners = _keyed(chunk.plays, "user_id")
        tracks, names = _keyed(chunk.plays, "track_id", "title", "artist")
        if len(chunk.events):  # a listener may have no row but these
            listeners = pa.concat_tables([listeners, _keyed(chunk.events, "user_id")[1]])
        files.write_parquet(
            draft.file(f"listeners/{name}"), schemas.conform(listeners, schemas.LISTENER_IDS)
        )
        files.write_parquet(draft.file(f"tracks/{name}"), schemas.conform(names, schemas.TRACK_IDS))
        plays.add(name, {"user": users, "track": tracks} | _measures(chunk.plays))
        events.add(name, _event_columns(chunk.events))
        if len(chunk.rejected):
            files.write_parquet(draft.file(f"rejected/{name}"), chunk.rejected)
            rejected.update(chunk.rejected["reason"].to_pylist())
            examples = examples or chunk.rejected.slice(0, 5).to_pylist()
        ignored.update(chunk.ignored)
        rows += len(chunk.plays) + len(chunk.events) + len(chunk.rejected)
        has_feedback |= chunk.has_feedback
        unused.update(chunk.unused_columns)
        chunks += 1
    return FileFacts(
        source=source.address,
        read_on=today,
        rows=rows + ignored.total(),
        chunks=chunks,
        days=plays.days(),
        event_days=events.days(),
        ignored=ignored,
        rejected=rejected,
        examples=examples,
        has_feedback=has_feedback,
        unused_columns=sorted(unused),
    )


def _keyed(table: pa.Table, column: str, *labels: str) -> tuple[Array, pa.Table]:
    """Return each row's key, and per distinct id its key and the first labels given for it."""
    encoded = table[column].combine_chunks().dictionary_encode()
    keys, codes = keys_of(encoded.dictionary.to_pylist()), encoded.indices.to_numpy()
    distinct = {"key": keys, column: encoded.dictionary}
    for label in labels:
        given = np.flatnonzero(table[label].is_valid().to_numpy())[::-1]
        first = np.full(len(keys), -1)
        first[codes[given]] = given
        distinct[label] = table[label].take(pa.array(first, mask=first < 0))
    return keys[codes], pa.table(distinct).take(np.argsort(keys))


def _measures(plays: pa.Table) -> Columns:
    flags = np.zeros(len(plays), np.uint8)
    for name, flag in Flag.__members__.items():
        flags[plays[name].fill_null(False).to_numpy()] |= flag.value
    start = plays["played_at"].cast(pa.int64()).to_numpy()
    return {
        "start": start,
        "ms": plays["ms_played"].fill_null(NO_DURATION).to_numpy(),
        "flags": flags,
    }


def _event_columns(events: pa.Table) -> Columns:
    bits = np.array([flag.value for flag in Flag], np.uint8)
    return {
        "user": _keyed(events, "user_id")[0],
        "track": _keyed(events, "track_id")[0],
        "start": events["at"].cast(pa.int64()).to_numpy(),
        "flag": bits[pc.index_in(events["flag"], pa.array(Flag.__members__)).to_numpy()],
        "value": events["value"].to_numpy(),
    }


class _DayWriter:
    """Writes chunks with a row group per day, keeping each day's rows in file order."""

    def __init__(self, draft: Draft, folder: str, schema: pa.Schema) -> None:
        self.draft, self.folder, self.schema = draft, folder, schema
        self.digests: dict[int, xxhash.xxh3_64] = defaultdict(xxhash.xxh3_64)
        self.rows: Counter[int] = Counter()
        self.newest: dict[int, int] = defaultdict(int)
        self.pieces: dict[int, list[Piece]] = defaultdict(list)

    def add(self, name: str, columns: Columns) -> None:
        if not len(columns["start"]):
            return
        days, order = grouping(columns["start"] // DAY_MS)
        offsets = run_offsets(run_starts(days))
        with (
            files.writing(self.draft.file(f"{self.folder}/{name}")) as stream,
            pq.ParquetWriter(
                stream, self.schema, compression="lz4", use_dictionary=False
            ) as writer,
        ):
            for group in range(len(offsets) - 1):
                rows = take(columns, order[offsets[group] : offsets[group + 1]])
                day, count = int(days[offsets[group]]), len(rows["start"])
                writer.write_table(pa.table(rows, self.schema), row_group_size=count)
                self.digests[day].update(np.rec.fromarrays(list(rows.values())).tobytes())
                self.rows[day] += count
                self.newest[day] = max(self.newest[day], int(rows["start"].max()))
                self.pieces[day].append((f"{self.folder}/{name}", group))

    def days(self) -> dict[int, DayRows]:
        return {
            day: DayRows(
                rows=self.rows[day],
                newest=self.newest[day],
                pieces=self.pieces[day],
                digest=digest.hexdigest(),
            )
            for day, digest in self.digests.items()
        }
