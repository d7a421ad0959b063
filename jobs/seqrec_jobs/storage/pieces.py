"""Read the tables of `ingest` by day, and those of `sessionize` by listener."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow.parquet as pq

from seqrec_jobs.storage import files
from seqrec_jobs.storage.columns import Columns, concatenate, part_of, take, to_columns
from seqrec_jobs.storage.facts import FileFacts
from seqrec_jobs.storage.tables import Table

DAY_FILE = "plays.parquet"
DAY_GROUP_ROWS = 16_384

Piece = tuple[str, int]
"""A Parquet file's address and one of its row groups."""


@dataclass
class DayInput:
    digests: list[str] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    rows: int = 0


def inputs_by_day(tables: list[Table[FileFacts]], *, events: bool = False) -> dict[int, DayInput]:
    """Gather the files' plays, or their events, in the order of the files."""
    days: dict[int, DayInput] = defaultdict(DayInput)
    for table in tables:
        for day, rows in (table.facts.event_days if events else table.facts.days).items():
            days[day].digests.append(rows.digest)
            days[day].pieces += [(table.file(name), group) for name, group in rows.pieces]
            days[day].rows += rows.rows
    return dict(sorted(days.items()))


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


def read_some_listeners(day: str) -> Columns:
    """Read a sample of a day: its first listeners by key, so much the same ones on every day."""
    file = files.open_parquet(day)
    return to_columns(file.read_row_groups(range(min(file.num_row_groups, 1))))
