"""Sessions of unequal length in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from seqrec_model.runtime.arrays import Array, offsets_of, spans


@dataclass(frozen=True, eq=False)
class Sessions:
    offsets: Array
    tracks: Array
    """Indices, int32, or keys."""
    feedback: Array
    """`Feedback` values, uint8."""

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        tracks, feedback = (table[name].combine_chunks() for name in ("tracks", "feedback"))
        offsets = offsets_of(tracks.value_lengths().to_numpy())
        return cls(offsets, tracks.flatten().to_numpy(), feedback.flatten().to_numpy())

    def to_arrow(self) -> dict[str, pa.Array]:
        columns = {"tracks": self.tracks, "feedback": self.feedback}
        return {
            name: pa.ListArray.from_arrays(self.offsets, flat) for name, flat in columns.items()
        }

    @classmethod
    def concatenate(cls, parts: Sequence["Sessions"]) -> Self:
        return cls(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.tracks for part in parts]),
            np.concatenate([part.feedback for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, chosen: Array, most: int | None = None) -> "Sessions":
        """Return the sessions at the given positions, each cut to its first `most` plays."""
        lengths = (self.offsets[chosen + 1] - self.offsets[chosen]).clip(0, most)
        plays = spans(self.offsets[chosen], lengths)
        return Sessions(offsets_of(lengths), self.tracks[plays], self.feedback[plays])

    def renumbered(self, tracks: Array) -> "Sessions":
        """Give each play another number for its track, leaving out those with a negative one."""
        known = tracks >= 0
        return Sessions(offsets_of(known)[self.offsets], tracks[known], self.feedback[known])

    def padded(self) -> tuple[Array, Array, Array]:
        """Return tracks, feedback and a mask of real plays, each [sessions, longest]."""
        lengths = self.lengths
        real = np.arange(lengths.max(initial=1)) < lengths[:, None]
        tracks, feedback = np.zeros(real.shape, np.int64), np.zeros(real.shape, np.int64)
        tracks[real], feedback[real] = self.tracks, self.feedback
        return tracks, feedback, real
