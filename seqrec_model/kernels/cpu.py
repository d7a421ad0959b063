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
from seqrec_model.runtime.maths import fetch_row

BLOCK = 64
"""Paths walked together, a branch of each at a time, so that their waits for memory overlap."""
AHEAD = 8
"""How many rows before its turn a row is fetched."""
SPREAD = 40_503
"""Deals runs of 16 rows out to threads: 2**16 over the golden ratio."""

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
    one, width = np.float32(1), weight.shape[1]
    branches, logits = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.float32)
    targets = np.empty(BLOCK, np.uint32)
    for first in range(thread * BLOCK, len(starts), threads * BLOCK):
        count = 0
        for n in range(first, min(first + BLOCK, len(starts))):
            if starts[n] >= 0:
                targets[count], branches[count] = n, starts[n]
                fetch_row(weight, starts[n] >> 1)
                count += 1
        for level in range(len(nodes)):
            for at in range(count):
                n, node, logit = targets[at], np.uint32(branches[at] >> 1), np.float32(0)
                for column in range(width):
                    logit += weight[node, column] * hidden[n, column]
                logits[at], nodes[level, n] = logit + bias[node, 0], node
            left = 0
            for at in range(count):
                n, node = targets[at], np.uint32(branches[at] >> 1)
                sign, above = np.float32((branches[at] & 1) * 2 - 1), node_branch[node]
                if above >= 0:
                    targets[left], branches[left] = n, above
                    fetch_row(weight, above >> 1)
                    left += 1
                agreement = logits[at] * sign
                small = np.exp(-abs(agreement))
                log_probs[n] += min(agreement, np.float32(0)) - np.log(one + small)
                slope = slopes[level, n] = sign * (small if agreement > 0 else one) / (one + small)
                for column in range(width):
                    by_hidden[n, column] += slope * weight[node, column]
            count = left


def first_sums(uses: Uses, count: int) -> Tensor:
    sums, slots = torch.zeros(count, uses.vectors.shape[1]), np.full(count, -1, np.int32)
    _shared_out(_first_sums, sums, slots, uses.rows, uses.scales, uses.vectors.float())
    return sums


@compiled
def _first_sums(
    thread: int, threads: int, sums: Array, slots: Array, rows: Array, scales: Array, vectors: Array
) -> None:
    touched, ends, places, amounts = _by_row(thread, threads, slots, rows, scales)
    for slot, row in enumerate(touched):
        _add_up(sums, row, ends[slot], ends[slot + 1], places, amounts, vectors)


@compiled
def _by_row(
    thread: int, threads: int, slots: Array, rows: Array, scales: Array
) -> tuple[Array, Array, Array, Array]:
    """Group the uses of the thread's rows, of those below `len(slots)`. `slots` stays all -1.

    Return the rows, where each one's uses start, and each use's vector and scale.
    """
    flat, given, count = rows.ravel(), scales.ravel(), 0
    own = np.empty(len(flat) + 1, np.uint32)
    for use, row in enumerate(flat):  # without a branch, which could not be predicted
        owner = (np.uint32(row >> 4) * SPREAD & 0xFFFF) * threads >> 16
        own[count] = use
        count += (np.uint32(row) < len(slots)) & (owner == thread)
    touched, groups = np.empty(count + 1, np.uint32), np.empty(count, np.uint32)
    ends, found = np.zeros(count + 2, np.uint32), 0
    for at in range(count):
        row = np.uint32(flat[own[at]])
        is_new = slots[row] < 0
        slots[row] = groups[at] = found if is_new else slots[row]
        touched[found] = row
        found += is_new
        ends[groups[at] + 2] += 1
    for slot in range(found):
        slots[touched[slot]] = -1
        ends[slot + 2] += ends[slot + 1]
    places, amounts = np.empty(count, np.uint32), np.empty(count, np.float32)
    for at in range(count):
        to = ends[groups[at] + 1]
        places[to], amounts[to] = own[at] % np.uint32(rows.shape[1]), given[own[at]]
        ends[groups[at] + 1] = to + 1
    return touched[:found], ends, places, amounts


@compiled
def _add_up(
    sums: Array, row: int, start: int, end: int, places: Array, amounts: Array, vectors: Array
) -> None:
    for use in range(start, end):
        place, amount = places[use], amounts[use]
        for column in range(vectors.shape[1]):
            sums[row, column] += amount * vectors[place, column]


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
    touched, ends, places, amounts = _by_row(thread, threads, slots, rows, scales)
    width, every_square = weight.shape[1], squares.reshape(-1, 1)
    gradient = np.zeros((1, width), np.float32)
    for slot, row in enumerate(touched):
        coming = touched[min(slot + AHEAD, len(touched) - 1)]
        fetch_row(weight, coming)
        fetch_row(every_square, coming)
        _add_up(gradient, 0, ends[slot], ends[slot + 1], places, amounts, vectors)
        square = np.float32(0)
        for column in range(width):
            square += gradient[0, column] * gradient[0, column]
        squares[row] += square / np.float32(width)
        step = np.float32(rate) / np.sqrt(squares[row] + np.float32(prior))
        for column in range(width):
            weight[row, column] -= step * gradient[0, column]
            gradient[0, column] = 0


NUMBA = Kernels("numba", walk, first_sums, adagrad, plain.layer)
