"""Read the tables of `ingest` by day, and those of `sessionize` by listener."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pyarrow.parquet as pq

from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import (
    Columns,
    concatenate,
    read_columns,
    take,
    to_columns,
)
from seqrec_jobs.storage.digests import joined
from seqrec_jobs.storage.facts import DayFacts, DayRows, FileFacts
from seqrec_jobs.storage.tables import Table
from seqrec_model.data.vocabulary import part_of

DAY_GROUP_ROWS = 16_384

Piece = tuple[str, int]
"""A Parquet file's address and one of its row groups."""


def joined_days(parts: Iterable[Mapping[int, DayRows]]) -> dict[int, DayRows]:
    """Join the rows of consecutive chunks, spans or files."""
    days = defaultdict(list)
    for part in parts:
        for day, rows in part.items():
            days[day].append(rows)
    return {
        day: DayRows(
            rows=sum(run.rows for run in runs),
            newest=max(run.newest for run in runs),
            pieces=[piece for run in runs for piece in run.pieces],
            digest=joined((run.digest, run.rows) for run in runs),
        )
        for day, runs in sorted(days.items())
    }


def inputs_by_day(tables: list[Table[FileFacts]], *, events: bool = False) -> dict[int, DayRows]:
    """Gather the files' plays, or their events, in the order of the files, with whole addresses."""
    return joined_days(
        {
            day: rows.model_copy(update={"pieces": [(table.file(n), g) for n, g in rows.pieces]})
            for day, rows in (table.facts.event_days if events else table.facts.days).items()
        }
        for table in tables
    )


def day_files(day: Table[DayFacts]) -> list[str]:
    return list(map(day.file, day.facts.files))


def read_day(day: Table[DayFacts]) -> Columns:
    return concatenate(list(map(read_columns, day_files(day))))


def read_share(pieces: list[Piece], part: int, parts: int) -> Columns:
    """Read one range of listeners, with little more than their rows in memory."""
    read = (read_pieces([piece]) for piece in pieces)
    return concatenate([take(rows, part_of(rows["user"], parts) == part) for rows in read])


def read_pieces(pieces: list[Piece]) -> Columns:
    groups = (files.open_parquet(a, metadata=_footer(a)).read_row_group(g) for a, g in pieces)
    return concatenate([to_columns(group) for group in groups])


def read_listeners(day: str, part: int, parts: int) -> Columns:
    """Read from a day's file the plays of one range of listeners."""
    file = files.open_parquet(day)
    bounds = [file.metadata.row_group(g).column(0).statistics for g in range(file.num_row_groups)]
    low, high = part_of(np.array([(users.min, users.max) for users in bounds]), parts).T
    plays = to_columns(
        file.read_row_groups(np.flatnonzero((low <= part) & (part <= high)).tolist())
    )
    start, end = np.searchsorted(part_of(plays["user"], parts), [part, part + 1])
    return take(plays, slice(start, end))


@lru_cache(maxsize=256)
def _footer(address: str) -> pq.FileMetaData:
    """A file that spans a year is opened for each of its days. Committed files never change."""
    return files.open_parquet(address).metadata


def read_some_listeners(day: Table[DayFacts]) -> Columns:
    """Read a sample of a day: its first listeners by key, so much the same ones on every day."""
    file = files.open_parquet(day_files(day)[0])
    return to_columns(file.read_row_groups(range(min(file.num_row_groups, 1))))
