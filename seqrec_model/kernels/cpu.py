"""The kernels in Numba. Their results do not depend on the number of threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqrec_model.kernels import plain
from seqrec_model.kernels.interface import Kernels, Paths, Uses, Walked
from seqrec_model.runtime.arrays import Array, compiled

BLOCK = 64
"""Paths walked together, a branch of each at a time, so that their waits for memory overlap."""

# Numba's own threads would bring a second OpenMP runtime beside torch's.
_threads = ThreadPoolExecutor(64)


def _shared_out(kernel: Callable[..., None], *arguments: Any) -> None:
    """Call `kernel(thread, threads, ...)` on as many threads as torch has."""
    count = torch.get_num_threads()
    arrays = [part.numpy() if isinstance(part, Tensor) else part for part in arguments]
    others = [_threads.submit(kernel, thread, count, *arrays) for thread in range(1, count)]
    kernel(0, count, *arrays)
    for other in others:
        other.result()


def walk(hidden: Tensor, branches: Tensor, paths: Paths) -> Walked:
    count, levels = len(hidden), (paths.deepest, len(hidden))
    walked = Walked(
        torch.zeros(count),
        torch.zeros(hidden.shape),
        branches.new_full(levels, -1),
        torch.zeros(levels),
    )
    _shared_out(_walk, *walked, hidden.float(), branches, *paths[:3])
    return walked


@compiled
def _walk(
    thread: int,
    threads: int,
    log_probs: Array,
    by_hidden: Array,
    nodes: Array,
    slopes: Array,
    hidden: Array,
    starts: Array,
    weight: Array,
    bias: Array,
    node_branch: Array,
) -> None:
    one = np.float32(1)
    for first in range(thread * BLOCK, len(starts), threads * BLOCK):
        branches = starts[first : first + BLOCK].copy()
        for level in range(len(nodes)):
            if branches.max() < 0:
                break
            for n, branch in enumerate(branches, first):
                if branch >= 0:
                    row, state, logit = weight[branch >> 1], hidden[n], bias[branch >> 1, 0]
                    for column in range(len(state)):
                        logit += row[column] * state[column]
                    nodes[level, n], slopes[level, n] = branch >> 1, logit
            for n, branch in enumerate(branches, first):
                if branch >= 0:
                    sign, row, pull = (
                        np.float32((branch & 1) * 2 - 1),
                        weight[branch >> 1],
                        by_hidden[n],
                    )
                    branches[n - first], agreement = (
                        node_branch[branch >> 1],
                        slopes[level, n] * sign,
                    )
                    small = np.exp(-abs(agreement))
                    log_probs[n] += min(agreement, np.float32(0)) - np.log(one + small)
                    slope = slopes[level, n] = (
                        sign * (small if agreement > 0 else one) / (one + small)
                    )
                    for column in range(len(pull)):
                        pull[column] += slope * row[column]


def first_sums(uses: Uses, count: int) -> Tensor:
    sums, slots = torch.zeros(count, uses.vectors.shape[1]), np.arange(count, dtype=np.int32)
    _shared_out(_add_up, sums, slots, uses.rows, uses.scales, uses.vectors.float())
    return sums


@compiled
def _owns(thread: int, threads: int, row: int) -> bool:
    return threads == 1 or np.uint32(row >> 4) % np.uint32(threads) == thread


@compiled
def _add_up(
    thread: int, threads: int, sums: Array, slots: Array, rows: Array, scales: Array, vectors: Array
) -> None:
    """Add the gradients of the thread's rows that have a slot."""
    for n in range(rows.shape[1]):
        vector = vectors[n]
        for level in range(len(rows)):
            row = rows[level, n]
            if 0 <= row < len(slots) and _owns(thread, threads, row):
                total, scale = sums[slots[row]], scales[level, n]
                for column in range(len(vector)):
                    total[column] += scale * vector[column]


def adagrad(weight: Tensor, squares: Tensor, rate: float, prior: float) -> Callable[[Uses], None]:
    slots = np.full(len(weight), -1, np.int32)

    def step(uses: Uses) -> None:
        given = uses.rows, uses.scales, uses.vectors.float()
        _shared_out(_adagrad, weight, squares, slots, *given, rate, prior)

    return step


@compiled
def _adagrad(
    thread: int,
    threads: int,
    weight: Array,
    squares: Array,
    slots: Array,
    rows: Array,
    scales: Array,
    vectors: Array,
    rate: float,
    prior: float,
) -> None:
    touched, count = np.empty(rows.size, np.int32), 0
    for row in rows.ravel():
        if row >= 0 and _owns(thread, threads, row) and slots[row] < 0:
            slots[row], touched[count] = count, row
            count += 1
    sums = np.zeros((count, weight.shape[1]), np.float32)
    _add_up(thread, threads, sums, slots, rows, scales, vectors)
    for slot, row in enumerate(touched[:count]):
        gradient, own, square = sums[slot], weight[row], np.float32(0)
        for column in range(len(own)):
            square += gradient[column] * gradient[column]
        squares[row] += square / len(own)
        step, slots[row] = np.float32(rate / np.sqrt(squares[row] + prior)), -1
        for column in range(len(own)):
            own[column] -= step * gradient[column]


NUMBA = Kernels("numba", walk, first_sums, adagrad, plain.layer)
