"""Read one file of listening logs, accounting for every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.names import EVENT_FLAGS
from seqrec_jobs.reading import order
from seqrec_jobs.reading.condition import keeping, names_in
from seqrec_jobs.reading.layouts import HEADERLESS
from seqrec_jobs.reading.mapping import (
    Meaning,
    companion_of,
    partitions,
    understand,
    use_format,
    wanted_names,
)
from seqrec_jobs.reading.overlap import covered_times, ignoring
from seqrec_jobs.reading.query import FUTURE, LISTED_LENGTH, plays_query
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.spans import lines_before
from seqrec_jobs.reading.tables import connect, read_tables
from seqrec_jobs.reading.tracks import length_lookup
from seqrec_jobs.storage.schemas import EVENTS, PLAYS, REJECTED, TIME
from seqrec_model.errors import SeqrecError

__all__ = ["FUTURE", "Chunk", "check_rejected", "describe_rejected", "read_plays"]

CHUNK_ROWS = 250_000
EXAMPLES = 5


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file. Each is in one of `plays`, `events`, `rejected` and `ignored`."""

    plays: pa.Table
    events: pa.Table
    rejected: pa.Table
    """`row` is the line of a text file, or the row of a Parquet file, counted from 1."""
    ignored: dict[str, int]
    has_feedback: bool
    unused_columns: tuple[str, ...]
    columns: dict[str, str]
    """Where each of our fields was found."""
    needs_lengths: bool = False
    """Its durations are shares of the lengths in the tracks file."""

    @property
    def rows(self) -> int:
        return len(self.plays) + len(self.events) + len(self.rejected) + sum(self.ignored.values())


def read_plays(file: SourceFile, settings: InputSettings, *, now: datetime) -> Iterator[Chunk]:
    """Stream a file in order. Of plays with equal times, the one heard first comes first."""
    service = companion_of(file.address)
    if service == settings.format:
        return
    if service == "spotify":
        raise SeqrecError(f"{file.address} is part of a Spotify download. {use_format(service)}")
    backwards: bool | None = settings.newest_first or None
    before = cache(partial(lines_before, file))
    for rows, meaning in _gather(_judge(file, settings, now)):
        chunk = _split(file.address, rows, meaning, before)
        if backwards is None and meaning.layout.may_be_newest_first:
            backwards = order.runs_backwards(chunk.plays)
        if backwards or (backwards is None and meaning.layout.format == "lastfm"):
            plays = order.reverse_ties(chunk.plays, "played_at")
            chunk = replace(chunk, plays=plays, events=order.reverse_ties(chunk.events, "at"))
        yield chunk


def check_rejected(
    rejected: int, rows: int, examples: list[dict[str, Any]], settings: InputSettings
) -> None:
    """Stop if too many rows were rejected. `examples` are rows of `REJECTED`."""
    if rows and rejected / rows > settings.max_rejected_share:
        raise SeqrecError(
            f"{rejected:,} of {rows:,} rows ({rejected / rows:.1%}) were rejected, and "
            f"input.max_rejected_share allows {settings.max_rejected_share * 100:g}%.\n"
            f"{describe_rejected(examples)}\n"
            "Mend the rows or the settings (`seqrec preview` counts every reason), "
            "or raise that share to go on without them."
        )


def describe_rejected(examples: list[dict[str, Any]]) -> str:
    """Show a few rows of `REJECTED`, one for each reason before a second for any."""
    firsts = list({row["reason"]: row for row in reversed(examples)}.values())[::-1]
    shown = [*firsts, *(row for row in examples[: 2 * EXAMPLES] if row not in firsts)][:EXAMPLES]
    return "\n".join(
        f"  {row['file']}, row {row['row']}: {row['reason']}\n    "
        + "".join(char if char.isprintable() else "?" for char in row["content"] or "")
        for row in shown
    )


def _judge(
    file: SourceFile, settings: InputSettings, now: datetime
) -> Iterator[tuple[pa.RecordBatch, Meaning]]:
    address, wanted = file.address, wanted_names(settings) | names_in(settings.where)
    covered = covered_times(file, settings.encoding, now) if settings.format == "spotify" else ""
    with connect(address) as connection:
        _check_clock(connection, settings)
        add_lengths = cache(partial(_add_lengths, connection, settings))
        for table in read_tables(
            connection,
            file,
            wanted,
            encoding=settings.encoding,
            headerless=HEADERLESS,
            names=settings.header,
        ):
            meaning = understand(file, table.columns, settings)
            if meaning is None:
                return
            if meaning.needs_lengths:
                add_lengths()
            source = (
                keeping(connection, table, settings.where, partitions(address, table.columns))
                if settings.where
                else table
            ).source
            query = plays_query(source, ignoring(meaning, covered), settings, now)
            for batch in connection.sql(query).to_arrow_reader(CHUNK_ROWS):
                yield batch, meaning


def _add_lengths(connection: Any, settings: InputSettings) -> None:
    lookup = length_lookup(settings)
    connection.create_function(
        LISTED_LENGTH, lookup, ["VARCHAR"], "DOUBLE", type="arrow", null_handling="special"
    )


def _check_clock(connection: duckdb.DuckDBPyConnection, settings: InputSettings) -> None:
    zone, pattern = settings.timezone, settings.time_format
    # Abbreviations are refused: BST would be taken for Bangladesh, and EST has no summer time.
    known = "SELECT 1 FROM pg_timezone_names() WHERE lower(name) = lower(?) AND name LIKE '%/%'"
    if zone.upper() != "UTC" and not connection.execute(known, [zone]).fetchall():
        raise SeqrecError(f"input.timezone is UTC or a name like Europe/Berlin, not {zone!r}.")
    try:
        if pattern:
            connection.execute("SELECT try_strptime('', ?)", [pattern]).fetchall()
    except duckdb.Error as error:
        raise SeqrecError(f"input.time_format is not a strptime pattern: {error}") from None


def _gather(
    batches: Iterator[tuple[pa.RecordBatch, Meaning]],
) -> Iterator[tuple[pa.Table, Meaning]]:
    """Join small batches, and cut between two different times so that ties stay together."""
    held: list[pa.RecordBatch] = []
    for batch, meaning in batches:
        held.append(batch)
        if sum(map(len, held)) >= CHUNK_ROWS:
            rows = pa.Table.from_batches(held)
            cut = len(rows) - order.trailing_ties(rows)
            if not cut and len(rows) < 3 * CHUNK_ROWS:
                continue
            cut = cut or len(rows)  # no real order lies in so long a run
            yield rows.slice(0, cut), meaning
            held = rows.slice(cut).to_batches()
    if sum(map(len, held)):
        yield pa.Table.from_batches(held), meaning


def _split(address: str, rows: pa.Table, meaning: Meaning, before: Callable[[], int]) -> Chunk:
    bad = rows.filter(pc.is_valid(rows["rejected"]))
    lines = pc.add(bad["line"], before() if len(bad) else 0)
    reasons = pc.value_counts(rows["ignored"].drop_null()).to_pylist()
    if len(bad) or reasons:
        rows = rows.filter(pc.and_(pc.is_null(rows["rejected"]), pc.is_null(rows["ignored"])))
    events = rows.filter(pc.is_valid(rows["event"]))
    if len(events):
        rows = rows.filter(pc.is_null(rows["event"]))
    kind = pc.index_in(events["event"], pa.array(list(EVENT_FLAGS)))
    flag, value = (pa.array(part).take(kind) for part in zip(*EVENT_FLAGS.values(), strict=True))
    return Chunk(
        plays=rows.select(PLAYS.names).cast(PLAYS),
        events=pa.table(
            [events["user_id"], events["track_id"], events["played_at"].cast(TIME), flag, value],
            schema=EVENTS,
        ),
        rejected=pa.table(
            [pa.repeat(address, len(bad)), lines, bad["rejected"], bad["content"]],
            schema=REJECTED,
        ),
        ignored={reason["values"]: reason["counts"] for reason in reasons},
        has_feedback=meaning.has_feedback,
        unused_columns=meaning.unused,
        columns={ours: column.name for ours, column in meaning.fields.items()},
        needs_lengths=meaning.needs_lengths,
    )
