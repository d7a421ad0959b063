"""Track ids as numbers.

A track's *key* is a 64-bit hash of its id, the same on every night. Its *index* is its position
among one vocabulary's sorted keys, so a memory-mapped vocabulary needs no dictionary.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
import xxhash

from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array, compiled, offsets_of

UNKNOWN = -1


def keys_of(ids: Iterable[str]) -> Array:
    encoded = map(str.encode, ids, repeat("utf-8"), repeat("surrogatepass"))  # no Python per id
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64).view(np.int64)


def part_of(keys: Array, parts: int) -> Array:
    """Cut the range of keys into equal parts, in order."""
    part: Array = (((keys >> 32) + 2**31) * parts) >> 32
    return part


@dataclass(frozen=True, eq=False)
class Vocabulary:
    keys: Array
    """Sorted, distinct and not empty."""

    def __len__(self) -> int:
        return len(self.keys)

    def index(self, keys: Array) -> Array:
        """Return each key's index, or UNKNOWN."""
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, UNKNOWN).astype(np.int32)

    def index_plays(self, keys: Array) -> Array:
        """Do as `index`, ten times as fast for millions of keys in no order."""
        return _index(self.keys, self._directory, keys)

    @cached_property
    def _directory(self) -> Array:
        """Where each of many equal ranges of keys starts. Keys are hashes, so each has few."""
        ranges = 2 * len(self)
        sizes = np.bincount(part_of(self.keys, ranges), minlength=ranges)
        return offsets_of(sizes).clip(max=len(self) - 1).astype(np.int32)

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(self.keys).data)

    def require(self, fingerprint: str, what: object) -> None:
        """Refuse indices made for another vocabulary, which would name the wrong tracks."""
        if fingerprint != self.fingerprint:
            raise SeqrecError(
                f"{what} was made for vocabulary {fingerprint}, not {self.fingerprint}. "
                "Run the stages again from `dataset`."
            )


_part_of = compiled(part_of)


@compiled
def _index(known: Array, directory: Array, keys: Array) -> Array:
    indices = np.empty(len(keys), np.int32)
    for start in range(0, len(keys), 1024):  # in two loops, the processor waits for less memory
        rows = range(start, min(start + 1024, len(keys)))
        for row in rows:
            indices[row] = directory[_part_of(keys[row], len(directory) - 1)]
        for row in rows:
            place = indices[row]
            while known[place] < keys[row] and place < len(known) - 1:
                place += 1
            indices[row] = place if known[place] == keys[row] else UNKNOWN
    return indices
