"""Count what the reader makes of an input, keeping nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.reading.plays import EXAMPLES, Chunk, read_plays
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.tables import connect
from seqrec_jobs.storage.schemas import PLAYS, SAME_PLAY, TIME

EVENT_ROWS = "like, download or delete event (applied to plays)"


@dataclass
class Summary:
    files: int = 0
    files_without_rows: list[str] = field(default_factory=list)
    rows: int = 0
    plays: int = 0
    duplicates: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    rejected_examples: list[dict[str, Any]] = field(default_factory=list)
    listeners: int = 0
    tracks: int = 0
    first_played_at: str | None = None
    last_played_at: str | None = None
    mean_ms_played: int | None = None
    has_feedback: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    sample: list[dict[str, Any]] = field(default_factory=list)

    def add(self, chunk: Chunk) -> None:
        self.rows += chunk.rows
        self.ignored += Counter({**chunk.ignored, EVENT_ROWS: len(chunk.events)})
        for reason in pc.value_counts(chunk.rejected["reason"]).to_pylist():
            room = max(EXAMPLES - self.rejected[reason["values"]], 0)
            rows = chunk.rejected.filter(pc.equal(chunk.rejected["reason"], reason["values"]))
            self.rejected_examples += rows.slice(0, room).to_pylist()
            self.rejected[reason["values"]] += reason["counts"]
        self.has_feedback |= chunk.has_feedback
        self.columns = chunk.columns | self.columns
        self.unused_columns = list(dict.fromkeys([*self.unused_columns, *chunk.unused_columns]))


def summarize(
    sources: Iterable[SourceFile], settings: InputSettings, *, limit: int, now: datetime
) -> Summary:
    """Read all of them. The sample is the first `limit` plays by listener and time."""
    summary = Summary()
    # Finding duplicates takes all the plays at once, so they wait on disk.
    with TemporaryDirectory(prefix="seqrec-") as folder:
        spool = f"{folder}/plays.parquet"
        with pq.ParquetWriter(spool, PLAYS, compression="lz4", use_dictionary=False) as writer:
            for chunk in _chunks(sources, settings, summary, now):
                summary.add(chunk)
                writer.write_table(chunk.plays)
        with connect(settings.logs, temp_directory=folder, memory_limit="400MB") as connection:
            connection.read_parquet(spool, file_row_number=True).create_view("plays")
            _count(connection, summary, limit)
    return summary


def _chunks(
    sources: Iterable[SourceFile], settings: InputSettings, summary: Summary, now: datetime
) -> Iterator[Chunk]:
    for file in sources:
        before = summary.rows
        yield from read_plays(file, settings, now=now)
        summary.files += 1
        if summary.rows == before:
            summary.files_without_rows.append(file.address)


def _count(connection: Any, summary: Summary, limit: int) -> None:
    same = ", ".join(SAME_PLAY)
    connection.execute(
        f"CREATE TABLE kept AS SELECT {same}, min(file_row_number) AS place FROM plays GROUP BY ALL"
    )
    summary.plays, summary.listeners, summary.tracks, first, last, summary.mean_ms_played = (
        connection.execute(
            """SELECT count(*), count(DISTINCT user_id), count(DISTINCT track_id),
                epoch_ms(min(played_at)), epoch_ms(max(played_at)), avg(ms_played)::INTEGER
            FROM kept"""
        ).fetchall()[0]
    )
    summary.duplicates = connection.execute("SELECT count(*) FROM plays").fetchall()[0][0]
    summary.duplicates -= summary.plays
    if summary.plays:
        summary.first_played_at, summary.last_played_at = (
            _iso(pa.scalar(ms, TIME).as_py()) for ms in (first, last)
        )
    sample = connection.sql(
        """SELECT * EXCLUDE (file_row_number) FROM plays WHERE file_row_number IN (
            SELECT place FROM kept ORDER BY user_id, played_at, place LIMIT ?
        ) ORDER BY user_id, played_at, file_row_number""",
        params=[min(limit, summary.plays)],
    ).to_arrow_table()
    summary.sample = [
        {name: value for name, value in play.items() if value is not None or name in SAME_PLAY}
        | {"played_at": _iso(play["played_at"])}
        for play in sample.to_pylist()
    ]


def _iso(time: datetime) -> str:
    digits = "milliseconds" if time.microsecond else "seconds"
    return time.isoformat(timespec=digits).replace("+00:00", "Z")
