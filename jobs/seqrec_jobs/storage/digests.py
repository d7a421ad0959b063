"""A digest of rows in order. That of two runs of rows follows from theirs.

So a day's digest does not depend on how its rows are cut into files, spans or chunks.
"""

from collections.abc import Iterable

import numpy as np

from seqrec_jobs.storage.columns import Columns
from seqrec_model.runtime.arrays import Array

BASE = 0x9E3779B97F4A7C15


def mixed(values: Array) -> Array:
    """SplitMix64's mixing, of unsigned 64-bit values."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values ^ (values >> 31)) * np.uint64(multiplier)
    return values


def digest_of(rows: Columns) -> str:
    hashes = np.zeros(len(rows["start"]), np.uint64)
    for column in rows.values():
        hashes = mixed(hashes + column.astype(np.uint64) + np.uint64(BASE))
    powers = np.full(len(hashes), BASE, np.uint64).cumprod()
    return f"{int((hashes ^ (hashes >> 32)) @ powers):016x}"


def joined(runs: Iterable[tuple[str, int]]) -> str:
    """Each run is its digest and its number of rows."""
    total = before = 0
    for digest, rows in runs:
        total, before = total + int(digest, 16) * pow(BASE, before, 2**64), before + rows
    return f"{total % 2**64:016x}"
