"""For each track, the tracks played around it and how often.

Counting takes two steps, so that Spark can shuffle between them: `contexts` lists the plays
around each play, and `count_neighbours` adds up one track's contexts and keeps its strongest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, compiled, offsets_of

SPAN = 8
"""Plays on each side that count as near."""
NEXT, PREVIOUS, AHEAD, NEAR, NEXT_LATELY, NEAR_LATELY = range(6)
KINDS = 6
LATELY_DAYS = 14.0
STEPS = 24.0
COUNT_OF = (np.expm1(np.arange(256) / STEPS) / 8).astype(np.float32)
"""A count is kept in one byte, on a log scale with steps of 4%, up to 5,000."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    offsets: Array
    """[tracks + 1]"""
    tracks: Array
    """Each track's neighbours, strongest first."""
    counts: Array
    """[neighbours, KINDS] Bytes to look up in COUNT_OF."""
    plays: Array
    """[tracks, 2] The plays that were counted, and the same with old ones faded."""

    FILES: ClassVar = stored_as("offsets", "tracks", "counts", "plays")

    def of(self, track: int) -> Array:
        return self.tracks[self.offsets[track] : self.offsets[track + 1]]

    def to_arrow(self) -> pa.Table:
        counts = pa.LargeBinaryArray.from_buffers(
            pa.large_binary(),
            len(self.plays),
            [None, pa.py_buffer(self.offsets * KINDS), pa.py_buffer(self.counts)],
        )
        lists = {"tracks": pa.ListArray.from_arrays(self.offsets, self.tracks), "counts": counts}
        return pa.table(lists | {"plays": self.plays[:, 0], "plays_lately": self.plays[:, 1]})

    @classmethod
    def from_arrow(cls, files: Sequence[Any]) -> "Neighbours":
        """Read the Parquet files of consecutive ranges of tracks, one at a time to save memory."""
        groups = [file.metadata.row_group(g) for file in files for g in range(file.num_row_groups)]
        room = sum(group.column(0).num_values for group in groups)
        tracks, counts = np.empty(room, np.int32), np.empty((room, KINDS), np.uint8)
        lengths, plays, filled = [], [], 0
        for batch in (batch for file in files for batch in file.iter_batches(65_536)):
            flat, data = batch["tracks"].flatten().to_numpy(), batch["counts"].buffers()[2]
            tracks[filled : filled + len(flat)] = flat
            raw = np.frombuffer(data or b"", np.uint8, len(flat) * KINDS)
            counts[filled : filled + len(flat)] = raw.reshape(-1, KINDS)
            filled += len(flat)
            lengths.append(batch["tracks"].value_lengths().to_numpy())
            plays.append(np.column_stack([batch["plays"], batch["plays_lately"]]))
        offsets = offsets_of(np.concatenate(lengths))
        return cls(offsets, tracks[:filled], counts[:filled], np.concatenate(plays))


def contexts(offsets: Array, tracks: Array, plays: Array) -> Array:
    """Return [plays, 2 * SPAN]: the tracks before and after each chosen play, -1 past the ends."""
    sessions = np.searchsorted(offsets, plays, side="right") - 1
    return _contexts(tracks.astype(np.int32), plays, offsets[sessions], offsets[sessions + 1])


@compiled
def _contexts(tracks: Array, plays: Array, starts: Array, ends: Array) -> Array:
    around = np.full((len(plays), 2 * SPAN), -1, np.int32)
    for row, play in enumerate(plays):
        for distance in range(1, SPAN + 1):
            if play - distance >= starts[row]:
                around[row, SPAN - distance] = tracks[play - distance]
            if play + distance < ends[row]:
                around[row, SPAN + distance - 1] = tracks[play + distance]
    return around


def count_neighbours(
    owners: range, offsets: Array, rows: Array, around: Array, age_days: Array, most: int
) -> Neighbours:
    """Count for a range of tracks. The nth one's contexts are `rows[offsets[n]:offsets[n + 1]]`."""
    lately = np.exp(-age_days / LATELY_DAYS).astype(np.float32)
    room = int(np.minimum(np.diff(offsets) * 2 * SPAN, most).sum())
    catalogue = int(around.max(initial=0)) + 1
    lengths, *rest = _count(owners.start, offsets, rows, around, lately, most, room, catalogue)
    return Neighbours(offsets_of(lengths), *rest)


@compiled
def _byte(count: float) -> int:
    """Undo COUNT_OF. Most counts are zero, and `log1p` takes several times as long as `log`."""
    return min(255, int(STEPS * np.log(1 + 8 * count) + 0.5)) if count else 0


@compiled
def _count(
    first: int,
    offsets: Array,
    rows: Array,
    around: Array,
    lately: Array,
    most: int,
    room: int,
    catalogue: int,
) -> tuple[Array, Array, Array, Array]:
    owners, filled = len(offsets) - 1, 0
    lengths, plays = np.zeros(owners, np.int64), np.zeros((owners, 2), np.float32)
    tracks, counts = np.empty(room, np.int32), np.empty((room, KINDS), np.uint8)
    slot_of = np.full(catalogue, -1, np.int32)
    for owner in range(owners):
        mine = rows[offsets[owner] : offsets[owner + 1]]
        seen, found = np.empty(len(mine) * 2 * SPAN, np.int32), 0
        sums = np.zeros((len(seen), KINDS), np.float32)
        for row in mine:
            plays[owner, 0] += 1
            plays[owner, 1] += lately[row]
            for column in range(2 * SPAN):
                track, after = around[row, column], column >= SPAN
                if track < 0 or (track == first + owner and column != SPAN):
                    continue
                if slot_of[track] < 0:
                    slot_of[track], seen[found] = found, track
                    found += 1
                slot, distance = slot_of[track], column - SPAN + 1 if after else SPAN - column
                closeness = 1 - (distance - 1) / (1.5 * SPAN)
                sums[slot, NEAR] += closeness
                sums[slot, NEAR_LATELY] += closeness * lately[row]
                if column == SPAN:
                    sums[slot, NEXT] += 1
                    sums[slot, NEXT_LATELY] += lately[row]
                elif after:
                    sums[slot, AHEAD] += 2 / distance
                elif distance == 1:
                    sums[slot, PREVIOUS] += 1
        weakness = np.empty(found, np.float32)
        for slot in range(found):
            slot_of[seen[slot]], count = -1, sums[slot]
            weakness[slot] = -(count[NEAR] + 2 * count[NEXT] + 2 * count[NEAR_LATELY])
        for slot in np.argsort(weakness)[:most]:
            tracks[filled] = seen[slot]
            for kind in range(KINDS):
                counts[filled, kind] = _byte(sums[slot, kind])
            filled += 1
            lengths[owner] += 1
    return lengths, tracks[:filled], counts[:filled], plays
