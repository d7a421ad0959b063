"""Read each input file once into a table of plays grouped by day.

Each day's rows get a digest of their own, so a file that grew or was corrected makes later stages
redo only the days that differ.
"""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.loading import Config
from seqrec_jobs.reading.plays import FUTURE, check_rejected, read_plays
from seqrec_jobs.reading.sources import SourceFile, find_files
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, part_name, take
from seqrec_jobs.storage.days import time_of
from seqrec_jobs.storage.facts import (
    DayRows,
    FileFacts,
)
from seqrec_jobs.storage.pieces import Piece
from seqrec_jobs.storage.records import (
    IngestRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Draft, Store, Table, cache_key
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import NO_DURATION, Flag
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array, grouping, run_offsets, run_starts

log = logging.getLogger("seqrec")


def ingest(run: Run) -> IngestRecord:
    return ingested(run.config, Cluster(run.settings), reprocess=run.options.reprocess)


def ingested(config: Config, cluster: Cluster | None, *, reprocess: bool = False) -> IngestRecord:
    """Make a table of each input file that has none. Without a cluster, read them here."""
    settings, store, now = config.settings.input, Store.of(config), datetime.now(UTC)
    if not settings.path:
        raise SeqrecError("No input. Give --input PATH, or set input.path in the settings file.")
    reading = replace(settings, path="", tracks="", tracks_encoding="", max_rejected_share=0)
    sources = {cache_key(source, reading): source for source in find_files(settings.path)}

    def current(key: str) -> bool:
        table = None if reprocess else store.find(FileFacts, key)
        # Plays that were in the future when the file was read may be in the past by now.
        return table is not None and (
            FUTURE not in table.facts.rejected or table.facts.read_on == now.date()
        )

    missing = [(key, source) for key, source in sources.items() if not current(key)]
    log.info("Reading %d of %d input files", len(missing), len(sources))
    work = partial(_ingest_file, store, settings, now)
    if cluster:
        cluster.map("Read input files", work, missing)
    else:
        for item in missing:
            work(item)
    tables = [store.get(FileFacts, key) for key in sources]
    record = _record(tables, len(missing))
    examples = [example for table in tables for example in table.facts.examples]
    check_rejected(sum(record.rejected.values()), record.rows, examples[:5], settings)
    return record


def newest_play(config: Config) -> datetime | None:
    """Return when the newest valid play started, reading any new files without Spark."""
    newest = ingested(config, None).newest
    return None if newest is None else time_of(newest)


def _record(tables: list[Table[FileFacts]], files_read: int) -> IngestRecord:
    facts = [table.facts for table in tables]
    return IngestRecord(
        cache_keys=[table.cache_key for table in tables],
        rows=sum(file.rows for file in facts),
        ignored=sum((Counter(file.ignored) for file in facts), Counter()),
        rejected=sum((Counter(file.rejected) for file in facts), Counter()),
        rejected_rows=[table.file("rejected") for table in tables if table.facts.rejected],
        newest=max((day.newest for file in facts for day in file.days.values()), default=None),
        has_feedback=any(file.has_feedback for file in facts),
        unused_columns=sorted({name for file in facts for name in file.unused_columns}),
        files_read=files_read,
    )


def _ingest_file(
    store: Store, settings: InputSettings, now: datetime, item: tuple[str, SourceFile]
) -> None:
    key, source = item
    draft, rows, chunks = store.draft(FileFacts, key), 0, 0
    plays, events = (
        _DayWriter(draft, "plays", schemas.KEYED_PLAYS),
        _DayWriter(draft, "events", schemas.KEYED_EVENTS),
    )
    ignored: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    examples: list[dict[str, Any]] = []
    unused: set[str] = set()
    has_feedback = False
    for chunk in read_plays(source, settings, now=now):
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
    facts = FileFacts(
        source=source.address,
        read_on=now.date(),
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
    store.commit(draft, facts)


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
