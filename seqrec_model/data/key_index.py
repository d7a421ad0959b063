"""Look up millions of keys in no order, ten times as fast as `Vocabulary.index` would."""

import numpy as np

from seqrec_model.data.vocabulary import UNKNOWN, part_of
from seqrec_model.runtime.arrays import Array, compiled, offsets_of


class KeyIndex:
    """Call it with keys to get the index of each, or UNKNOWN."""

    def __init__(self, known: Array) -> None:
        """`known` are sorted. They are hashes, so each of many equal ranges holds few."""
        sizes = np.bincount(part_of(known, 2 * len(known)), minlength=2 * len(known))
        self.known, self.starts = known, offsets_of(sizes).clip(max=len(known) - 1).astype(np.int32)

    def __call__(self, keys: Array) -> Array:
        return _index(self.known, self.starts, keys)


_part_of = compiled(part_of)


@compiled
def _index(known: Array, starts: Array, keys: Array) -> Array:
    indices = np.empty(len(keys), np.int32)
    for start in range(0, len(keys), 1024):  # in two loops, the processor waits for less memory
        rows = range(start, min(start + 1024, len(keys)))
        for row in rows:
            indices[row] = starts[_part_of(keys[row], len(starts) - 1)]
        for row in rows:
            place = indices[row]
            while known[place] < keys[row] and place < len(known) - 1:
                place += 1
            indices[row] = place if known[place] == keys[row] else UNKNOWN
    return indices
