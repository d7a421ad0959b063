"""The files of a week's table. They name tracks by key, so they hold for any catalogue.

plays.arrow                     judged plays, by listener
sequences/{older,fresh}/        the kept sessions that start in the week
totals/{older,all}.arrow        per played track, without and with the holdout
neighbours/{older,all}.arrow    likewise
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqrec_jobs.storage import schemas
from seqrec_jobs.storage.columns import Columns, overlapping, take, to_columns
from seqrec_jobs.storage.facts import WeekFacts
from seqrec_jobs.storage.ranges import read_range, write_sorted
from seqrec_jobs.storage.tables import Draft, Table
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.data.track_counts import aged
from seqrec_model.runtime.arrays import Array

PLAYS_PER_BATCH, TRACKS_PER_BATCH = 16_384, 2048

Weeks = Sequence[Table[WeekFacts]]
"""Oldest first."""


def write_plays(week: Draft, plays: Columns, rows: Array) -> None:
    table = pa.table(take({name: plays[name] for name in schemas.JUDGED.names}, rows))
    write_sorted(week.file("plays.arrow"), table.cast(schemas.JUDGED), PLAYS_PER_BATCH)


def write_tracks(week: Draft, period: str, keys: Array, totals: Columns, near: Neighbours) -> None:
    """`near` names neighbours by their places in `keys`."""
    played = totals["plays"] > 0
    table = pa.table(take({"key": keys} | totals, played))
    write_sorted(week.file(f"totals/{period}.arrow"), table, TRACKS_PER_BATCH)
    offsets = np.append(near.offsets[:-1][played], near.offsets[-1])
    table = Neighbours(offsets, keys[near.tracks], near.counts, near.plays[played]).to_arrow()
    table = table.add_column(0, "key", [keys[played]])
    write_sorted(week.file(f"neighbours/{period}.arrow"), table, TRACKS_PER_BATCH)


def read_plays(weeks: Weeks, part: int, parts: int) -> Columns:
    """Return a range of listeners' plays, week after week."""
    theirs = (w for w in weeks if w.facts.part in overlapping(part, parts, w.facts.parts))
    tables = (read_range(week.file("plays.arrow"), part, parts) for week in theirs)
    return to_columns(pa.concat_tables(tables))


def read_totals(weeks: Weeks, period: str, end_ms: int, part: int, parts: int) -> Columns:
    """Return each week's rows for a range of tracks, as they stand at `end_ms`."""
    table, age_days = _rows(weeks, "totals", period, end_ms, part, parts)
    return aged(to_columns(table), age_days)


def read_neighbours(
    weeks: Weeks, period: str, end_ms: int, part: int, parts: int
) -> tuple[Neighbours, Array, Array]:
    """Return each week's rows for a range of tracks, newest first, and their keys and ages."""
    table, age_days = _rows(weeks[::-1], "neighbours", period, end_ms, part, parts)
    return Neighbours.from_arrow(table), table["key"].to_numpy(), age_days


def _rows(
    weeks: Weeks, name: str, period: str, end_ms: int, part: int, parts: int
) -> tuple[pa.Table, Array]:
    """Also return how many days ago each row was counted."""
    tables, ages = [], []
    for week in weeks:
        own = period if period in week.facts.periods else "all"
        tables.append(read_range(week.file(f"{name}/{own}.arrow"), part, parts))
        ages.append((end_ms - week.facts.periods[own]) / DAY_MS)
    return pa.concat_tables(tables), np.repeat(ages, [len(table) for table in tables])
