"""Array plumbing: the Numba decorator and index arithmetic for ragged rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

CHUNK_ROWS = 32_768
Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the interpreter lock while running."""
    import numba

    fast = {"reassoc", "contract", "nsz", "arcp"}  # vectorised sums; infinities stay meaningful
    jit = partial(numba.njit, nogil=True, fastmath=fast, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # no folder can be written, as on YARN
        return cast(Function, jit()(function))


def offsets_of(lengths: Array) -> Array:
    """Return [0, l0, l0 + l1, ...]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Array, lengths: Array) -> Array:
    """Concatenate `range(start, start + length)` for each pair."""
    offsets = offsets_of(lengths)
    positions: Array = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return positions


def run_starts(*columns: Array) -> Array:
    """Mark each row that differs in any column from the row before it, and the first."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def run_offsets(starts: Array) -> Array:
    """Turn the marks of `run_starts` into offsets."""
    return np.append(np.flatnonzero(starts), len(starts))


def distinct(*arrays: Array) -> Array:
    """Sort and drop repeats. For millions of values, `np.unique` takes a hundred times as long."""
    values = np.sort(np.concatenate(arrays))
    return values[run_starts(values)]


def among(values: Array, others: Array) -> Array:
    """Do as `np.isin`, which relies on `np.unique`."""
    found: Array = pc.is_in(values, pa.array(others)).to_numpy(zero_copy_only=False)
    return found


def coded(values: Array) -> tuple[Array, Array]:
    """Return the distinct values in order, and each value's place among them."""
    encoded = pa.array(values).dictionary_encode()
    found, places = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    return found, places.astype(np.int32)[encoded.indices.to_numpy()]


def grouping(values: Array) -> tuple[Array, Array]:
    """Stably sort non-negative 32-bit values; return them and the order.

    One sort of packed integers is several times as fast as `argsort`.
    """
    packed = (values.astype(np.int64) << 32) | np.arange(len(values))
    packed.sort()
    return packed >> 32, packed & 0xFFFFFFFF


@dataclass(frozen=True)
class LazyRows:
    """A float32 array that is made a few rows at a time, and never held whole."""

    shape: tuple[int, ...]
    make: Callable[[slice], Array]

    def __getitem__(self, rows: slice) -> Array:
        return self.make(rows)

    def __array__(self, *_: Any, **__: Any) -> Array:
        return np.concatenate([self[rows] for rows in chunks(self.shape[0])])


Rows: TypeAlias = "Array | Tensor | LazyRows"


def chunks(count: int) -> list[slice]:
    """Cut a table's rows into pieces of a few megabytes. There is at least one."""
    return [
        slice(start, min(start + CHUNK_ROWS, count)) for start in range(0, count or 1, CHUNK_ROWS)
    ]
