"""For each track, the tracks played around it and how often. `neighbour_counts` makes them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
        buffers = [None, pa.py_buffer(self.offsets * KINDS), pa.py_buffer(self.counts)]
        return pa.table(
            {
                "tracks": pa.LargeListArray.from_arrays(self.offsets, self.tracks),
                "counts": pa.Array.from_buffers(pa.large_binary(), len(self.plays), buffers),
                "plays": self.plays[:, 0],
                "plays_lately": self.plays[:, 1],
            }
        )

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Neighbours":
        offsets = offsets_of(pc.list_value_length(table["tracks"]).to_numpy())
        counts = table["counts"].combine_chunks()
        start = np.frombuffer(counts.buffers()[1], np.int64)[counts.offset] if len(counts) else 0
        content = np.frombuffer(counts.buffers()[2], np.uint8, offsets[-1] * KINDS, start)
        plays = np.column_stack([table["plays"], table["plays_lately"]])
        tracks = pc.list_flatten(table["tracks"]).to_numpy()
        return cls(offsets, tracks, content.reshape(-1, KINDS), plays)
