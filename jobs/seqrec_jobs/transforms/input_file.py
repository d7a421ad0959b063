"""Chunks of input become a table of plays grouped by day.

Each day's rows get a digest of their own, so a file that grew or was corrected makes later stages
redo only the days that differ.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import EXAMPLES, Chunk, read_plays
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, take
from seqrec_jobs.storage.digests import digest_of
from seqrec_jobs.storage.facts import (
    DayRows,
    FileFacts,
)
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.pieces import joined_days
from seqrec_jobs.storage.tables import Draft
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import NO_DURATION, Flag
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError, TransientError
from seqrec_model.runtime.arrays import Array, grouping, run_offsets, run_starts


@dataclass(frozen=True)
class Reader:
    """Writes some input to a draft, and returns its facts or why it cannot be read."""

    settings: InputSettings
    forgotten: Forgotten
    now: datetime
    lengths: str
    """A hash of which tracks file there is."""

    def file(self, draft: Draft, source: SourceFile, number: int) -> FileFacts | str:
        """`number` tells apart the spans of one file."""
        try:
            facts = self._write(draft, self._chunks(source), number)
        except TransientError:
            raise
        except SeqrecError as error:
            span = source.span
            later = span and span.header and span.start and ", line " in str(error)
            return (
                f"{error} Lines count from byte {span.start:,}." if span and later else str(error)
            )
        theirs = self.forgotten.mentioned([source.address])[0]
        return facts if theirs else facts.model_copy(update={"source": source.address})

    def small_files(self, draft: Draft, sources: Sequence[SourceFile]) -> FileFacts:
        """Join the files that are without fault, and name the others."""
        sound, members, apart = list[Chunk](), [], []
        for place, source in enumerate(sources):
            try:
                chunks = list(self._chunks(source))
            except SeqrecError:  # reading it alone will say why
                chunks = None
            if chunks is None or any(len(chunk.rejected) for chunk in chunks):
                apart.append(place)
                continue
            sound += chunks
            ends = (pc.max(chunk.plays["played_at"]).value or 0 for chunk in chunks)
            members.append((sum(chunk.rows for chunk in chunks), max(ends, default=0) // DAY_MS))
        facts = self._write(draft, [_joined(sound)] if sound else [], 0)
        return facts.model_copy(update={"members": members, "apart": apart})

    def _chunks(self, source: SourceFile) -> Iterator[Chunk]:
        for chunk in read_plays(source, self.settings, now=self.now):
            yield _without(self.forgotten, chunk)

    def _write(self, draft: Draft, chunks: Iterable[Chunk], number: int) -> FileFacts:
        parts = [
            self._write_chunk(draft, chunk, f"part-{number:05d}-{at:05d}.parquet")
            for at, chunk in enumerate(chunks)
        ]
        return joined_facts(parts, self.now.date())

    def _write_chunk(self, draft: Draft, chunk: Chunk, name: str) -> FileFacts:
        users, listeners = _keyed(chunk.plays, "user_id")
        tracks, names = _keyed(chunk.plays, "track_id", "title", "artist")
        if len(chunk.events):  # a listener may have no row but these
            listeners = pa.concat_tables([listeners, _keyed(chunk.events, "user_id")[1]])
        listeners = schemas.conform(listeners, schemas.LISTENER_IDS)
        files.write_parquet(draft.file(f"listeners/{name}"), listeners)
        files.write_parquet(draft.file(f"tracks/{name}"), schemas.conform(names, schemas.TRACK_IDS))
        if len(chunk.rejected):
            files.write_parquet(draft.file(f"rejected/{name}"), chunk.rejected)
        plays = {"user": users, "track": tracks} | _measures(chunk.plays)
        events = _event_columns(chunk.events)
        return FileFacts(
            source="",
            read_on=self.now.date(),
            rows=chunk.rows,
            chunks=1,
            days=_write_days(draft, f"plays/{name}", plays, schemas.KEYED_PLAYS),
            event_days=_write_days(draft, f"events/{name}", events, schemas.KEYED_EVENTS),
            ignored=chunk.ignored,
            rejected=Counter(chunk.rejected["reason"].to_pylist()),
            examples=chunk.rejected.slice(0, EXAMPLES).to_pylist(),
            has_feedback=chunk.has_feedback,
            unused_columns=list(chunk.unused_columns),
            lengths=self.lengths if chunk.needs_lengths else "",
        )


def joined_facts(parts: Sequence[FileFacts], today: date) -> FileFacts:
    """Join those of consecutive parts of one table."""
    return FileFacts(
        source=parts[0].source if parts else "",
        read_on=today,
        rows=sum(part.rows for part in parts),
        chunks=sum(part.chunks for part in parts),
        days=joined_days(part.days for part in parts),
        event_days=joined_days(part.event_days for part in parts),
        ignored=sum((Counter(part.ignored) for part in parts), Counter()),
        rejected=sum((Counter(part.rejected) for part in parts), Counter()),
        examples=[example for part in parts for example in part.examples][:EXAMPLES],
        has_feedback=any(part.has_feedback for part in parts),
        unused_columns=sorted({name for part in parts for name in part.unused_columns}),
        lengths=max((part.lengths for part in parts), default=""),
    )


def _joined(chunks: list[Chunk]) -> Chunk:
    return replace(
        chunks[0],
        plays=pa.concat_tables(chunk.plays for chunk in chunks),
        events=pa.concat_tables(chunk.events for chunk in chunks),
        ignored=sum((Counter(chunk.ignored) for chunk in chunks), Counter()),
        has_feedback=any(chunk.has_feedback for chunk in chunks),
        unused_columns=tuple({name for chunk in chunks for name in chunk.unused_columns}),
        needs_lengths=any(chunk.needs_lengths for chunk in chunks),
    )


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
    return keys[codes], pa.table(distinct)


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


def _write_days(draft: Draft, name: str, columns: Columns, schema: pa.Schema) -> dict[int, DayRows]:
    """Write a row group per day, keeping each day's rows in order."""
    if not len(columns["start"]):
        return {}
    days, order = grouping(columns["start"] // DAY_MS)
    found = {}
    with (
        files.writing(draft.file(name)) as stream,
        pq.ParquetWriter(stream, schema, compression="lz4", use_dictionary=False) as writer,
    ):
        for group, (start, stop) in enumerate(pairwise(run_offsets(run_starts(days)).tolist())):
            rows = take(columns, order[start:stop])
            writer.write_table(pa.table(rows, schema), row_group_size=stop - start)
            found[int(days[start])] = DayRows(
                rows=stop - start,
                newest=int(rows["start"].max()),
                pieces=[(name, group)],
                digest=digest_of(rows),
            )
    return found
