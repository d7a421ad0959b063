"""Plays as NumPy columns, which is how the Spark tasks work on them. `schemas` names them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqrec_jobs.storage import files
from seqrec_model.data.vocabulary import part_of
from seqrec_model.runtime.arrays import Array

Columns = dict[str, Array]


def to_columns(table: pa.Table) -> Columns:
    return {name: table[name].to_numpy() for name in table.column_names}


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def read_columns(address: str) -> Columns:
    return to_columns(files.open_parquet(address).read())


def part_name(part: int, kind: str = "parquet") -> str:
    return f"part-{part:05d}.{kind}"


def overlapping(part: int, parts: int, others: int) -> range:
    """Return those of another number of ranges of keys that may share some with this one."""
    return range(part * others // parts, -(-(part + 1) * others // parts))


def part_slices(sorted_keys: Array, parts: int) -> list[slice]:
    ends = np.searchsorted(part_of(sorted_keys, parts), np.arange(parts + 1))
    return [slice(int(ends[part]), int(ends[part + 1])) for part in range(parts)]
