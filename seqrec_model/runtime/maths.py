"""Pieces of the compiled kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqrec_model.runtime.arrays import Array, compiled


@compiled
def tanh(x: float) -> float:
    """A rational approximation within 1e-6, which vectorises where the library's call does not."""
    x = min(max(np.float32(x), np.float32(-7.9)), np.float32(7.9))  # type: ignore[assignment]
    square, above, below = x * x, np.float32(0), np.float32(0)
    for term in _ABOVE:
        above = above * square + term
    for term in _BELOW:
        below = below * square + term
    return x * above / below  # type: ignore[return-value]


def _pade(depth: int) -> tuple[tuple[np.float32, ...], ...]:
    """Cut Lambert's continued fraction for tanh(x) / x. Return two polynomials in x squared."""
    above, below = np.array([0.0]), np.array([1.0])
    for odd in range(2 * depth - 1, 0, -2):
        above, below = below, np.polyadd(odd * below, np.append(above, 0))
    return tuple(
        tuple((np.trim_zeros(part, "f") / below[-1]).astype(np.float32)) for part in (above, below)
    )


_ABOVE, _BELOW = _pade(14)


@compiled
def add_products(weight: Array, vector: Array, sums: Array) -> None:
    """Add `weight[:, :D] @ vector`, four rows at a time so that the additions overlap."""
    for row in range(0, len(weight), 4):
        a = b = c = d = np.float32(0)
        first, second, third, fourth = (
            weight[row],
            weight[row + 1],
            weight[row + 2],
            weight[row + 3],
        )
        for column in range(len(vector)):
            a += first[column] * vector[column]
            b += second[column] * vector[column]
            c += third[column] * vector[column]
            d += fourth[column] * vector[column]
        sums[row] += a
        sums[row + 1] += b
        sums[row + 2] += c
        sums[row + 3] += d


def _prefetch_call(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number, pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *map(number, (0, 3, 1))])

    return types.void(types.uintp), emit


_prefetch = intrinsic(_prefetch_call)


@compiled
def fetch_row(table: Array, row: int) -> None:
    """Have the processor start loading a row. In a big table, waiting is most of a row's cost."""
    start = table.ctypes.data + np.uintp(row * table.strides[0])
    for offset in range(0, table.strides[0], 64):
        _prefetch(start + np.uintp(offset))
