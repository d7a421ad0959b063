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
from seqrec_model.runtime.arrays import Array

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
