"""For each track, the tracks played around it and how often. `neighbour_counts` makes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, offsets_of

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
