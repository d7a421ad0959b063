"""Likes and other events, grouped by listener so that no task reads them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, Cluster, shared_out
from seqrec_jobs.storage.columns import (
    Columns,
    concatenate,
    overlapping,
    part_name,
    take,
    to_columns,
)
from seqrec_jobs.storage.facts import DayRows
from seqrec_jobs.storage.pieces import DAY_GROUP_ROWS, Piece, read_pieces
from seqrec_jobs.storage.ranges import read_range, write_sorted
from seqrec_model.data.vocabulary import part_of
from seqrec_model.runtime.arrays import grouping


@dataclass(frozen=True)
class Events:
    digests: dict[int, str]
    """Of each day's."""
    folder: str
    parts: int

    def of(self, part: int, parts: int) -> Columns | None:
        """Return those of a range of listeners, or None if the logs have no events."""
        names = (part_name(own, "arrow") for own in overlapping(part, parts, self.parts))
        found = [read_range(f"{self.folder}/{name}", part, parts) for name in names]
        return to_columns(pa.concat_tables(found)) if found else None


def grouped_events(cluster: Cluster, days: dict[int, DayRows], folder: str) -> Events:
    given, digests = list(days.values()), {day: rows.digest for day, rows in days.items()}
    events = Events(digests, folder, -(-sum(day.rows for day in given) // PLAYS_PER_TASK))
    if given:
        tasks = shared_out([day.rows for day in given], 1)
        pieces = [[piece for day in given[own] for piece in day.pieces] for own in tasks]
        send, receive = partial(_send, events.parts), partial(_keep, folder)
        cluster.shuffle("Group events by listener", send, pieces, receive, events.parts)
    return events


def _send(parts: int, pieces: list[Piece]) -> Iterator[tuple[int, Columns]]:
    events = read_pieces(pieces)
    owners, order = grouping(part_of(events["user"], parts))
    for part, rows in enumerate(np.split(order, np.searchsorted(owners, range(1, parts)))):
        yield part, take(events, rows)


def _keep(folder: str, part: int, pieces: list[Columns]) -> None:
    table = pa.table(concatenate(pieces)).sort_by("user")  # a stable sort
    write_sorted(f"{folder}/{part_name(part, 'arrow')}", table, DAY_GROUP_ROWS)
