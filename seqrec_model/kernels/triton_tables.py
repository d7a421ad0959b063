"""The walk up the tree, and row-wise Adagrad, in Triton. Every shape is fixed.

Sums are atomic, so two runs differ by rounding. Shapes: N targets, K branches on the longest path,
D width, which is a power of two.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqrec_model.kernels.interface import Paths, Uses, Walked

Block: TypeAlias = tl.tensor
"""A kernel's pointer, number or block of them."""
TARGETS, ROWS = 8, 16
"""How many of each one program takes, at a width above 1."""


@triton.jit
def _walk(
    log_probs: Block,
    by_hidden: Block,
    nodes: Block,
    slopes: Block,
    hidden: Block,
    starts: Block,
    weight: Block,
    bias: Block,
    node_branch: Block,
    N: Block,
    K: Block,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    n, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)[None, :]
    real = n < N
    branch = tl.load(starts + n, real, -1)
    h = tl.load(hidden + n[:, None] * D + d, real[:, None], 0.0).to(tl.float32)
    total, pull = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    for level in range(K):
        on, node, sign = branch >= 0, branch >> 1, (branch & 1) * 2.0 - 1
        w = tl.load(weight + node.to(tl.int64)[:, None] * D + d, on[:, None], 0.0)
        agreement = (tl.sum(w * h, 1) + tl.load(bias + node, on, 0.0)) * sign
        total += tl.where(on, tl.minimum(agreement, 0) - tl.log(1 + tl.exp(-tl.abs(agreement))), 0)
        slope = tl.where(on, tl.sigmoid(-agreement) * sign, 0)
        pull += slope[:, None] * w
        tl.store(nodes + level * N + n, node, real)
        tl.store(slopes + level * N + n, slope, real)
        branch = tl.load(node_branch + node, on, -1)
    tl.store(log_probs + n, total, real)
    tl.store(by_hidden + n[:, None] * D + d, pull, real[:, None])


def walk(hidden: Tensor, branches: Tensor, paths: Paths) -> Walked:
    (count, width), weight = hidden.shape, paths.weight
    levels = paths.deepest, count
    walked = Walked(
        weight.new_empty(count),
        weight.new_empty(count, width),
        branches.new_empty(levels),
        weight.new_empty(levels),
    )
    _walk[(triton.cdiv(count, TARGETS),)](
        *walked, hidden, branches, *paths[:3], count, paths.deepest, width, TARGETS
    )
    return walked


@triton.jit
def _gather_gradients(
    sums: Block,
    claims: Block,
    rows: Block,
    scales: Block,
    vectors: Block,
    N: Block,
    K: Block,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    n, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)[None, :]
    vector = tl.load(vectors + n[:, None] * D + d, (n < N)[:, None], 0.0).to(tl.float32)
    for level in range(K):
        use = level * N + n
        row = tl.load(rows + use, n < N, -1).to(tl.int64)
        share = tl.load(scales + use, row >= 0, 0.0)[:, None] * vector
        tl.atomic_add(sums + row[:, None] * D + d, share, (row >= 0)[:, None], sem="relaxed")
        tl.store(claims + row, use, row >= 0)  # whichever use writes last will update the row


@triton.jit
def _adagrad(
    weight: Block,
    squares: Block,
    sums: Block,
    claims: Block,
    rows: Block,
    rate: Block,
    prior: Block,
    uses: Block,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    use, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)[None, :]
    row = tl.load(rows + use, use < uses, -1).to(tl.int64)
    mine = tl.load(claims + row, row >= 0, -1) == use
    at = row[:, None] * D + d
    gradient = tl.load(sums + at, mine[:, None], 0.0)
    square = tl.load(squares + row, mine, 0.0) + tl.sum(gradient * gradient, 1) / D
    moved = (
        tl.load(weight + at, mine[:, None], 0.0)
        - gradient * (rate * tl.rsqrt(square + prior))[:, None]
    )
    tl.debug_barrier()  # several threads read a row's square, and one writes it
    tl.store(squares + row, square, mine)
    tl.store(weight + at, moved, mine[:, None])
    tl.store(sums + at, 0.0, mine[:, None])


def _per_program(count: int, width: int) -> int:
    return count * 128 if width == 1 else count


def _add_up(sums: Tensor, claims: Tensor, uses: Uses) -> None:
    (levels, count), width = uses.rows.shape, sums.shape[1]
    block = _per_program(TARGETS, width)
    _gather_gradients[(triton.cdiv(count, block),)](
        sums, claims, *uses, count, levels, width, block
    )


def first_sums(uses: Uses, count: int) -> Tensor:
    sums = uses.scales.new_zeros(count, uses.vectors.shape[1])
    rows = torch.where(uses.rows < count, uses.rows, -1)
    _add_up(sums, rows.new_empty(count), uses._replace(rows=rows))
    return sums


def adagrad(weight: Tensor, squares: Tensor, rate: float, prior: float) -> Callable[[Uses], None]:
    """It needs no sorting, but a scratch table of the same size."""
    sums, claims = torch.zeros_like(weight), torch.zeros_like(squares, dtype=torch.int32)
    width = weight.shape[1]

    def step(uses: Uses) -> None:
        _add_up(sums, claims, uses)
        count, block = uses.rows.numel(), _per_program(ROWS, width)
        _adagrad[(triton.cdiv(count, block),)](
            weight, squares, sums, claims, uses.rows, rate, prior, count, width, block
        )

    return step
