"""Exact probabilities and exact top-k for one hidden state, without scoring the catalogue."""

import heapq

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.runtime.maths import fetch_row
from seqrec_model.tree.structure import NO_BRANCH


@compiled
def _branch_costs(weight: Array, bias: Array, node: int, hidden: Array) -> tuple[float, float]:
    """Return -log P of the left branch, and of the right."""
    logit, one = bias[node, 0], np.float32(1)
    for column in range(len(hidden)):
        logit += weight[node, column] * hidden[column]
    likelier = np.log(one + np.exp(-abs(logit)))  # much faster than log1p, and within 1e-7
    return likelier + max(logit, 0.0), likelier + max(-logit, 0.0)


@compiled
def best_first(
    children: Array, weight: Array, bias: Array, hidden: Array, k: int
) -> tuple[Array, Array]:
    """Return the k likeliest tracks and their log probabilities, best first.

    No track is likelier than a node above it, so leaves come off the heap in order.
    """
    tracks, log_probs, found = np.empty(k, np.int32), np.empty(k), 0
    heap = [(0.0, 0)]
    while found < k:
        cost, child = heapq.heappop(heap)
        while child >= 0:
            for below in (children[child, 0], children[child, 1]):
                if below >= 0:
                    fetch_row(weight, below)
                    fetch_row(children, below)
                    fetch_row(bias, below)
            left, right = _branch_costs(weight, bias, child, hidden)
            side = 1 if right < left else 0
            heapq.heappush(heap, (cost + max(left, right), children[child, 1 - side] + 0))
            cost, child = cost + min(left, right), children[child, side] + 0
            if cost > heap[0][0]:
                cost, child = heapq.heapreplace(heap, (cost, child))
        tracks[found], log_probs[found] = ~child, -cost
        found += 1
    return tracks, log_probs


@compiled
def path_log_probs(
    node_branch: Array, last_branches: Array, weight: Array, bias: Array, hidden: Array
) -> Array:
    """Sum the branches to each leaf. Paths share upper nodes, so recent ones are remembered.

    All paths are walked first, which lists the branches with each one's parent before it. So the
    rows that their costs need can be fetched ahead.
    """
    slots, count = 4096, 0
    seen = np.full((slots, 2), NO_BRANCH - 1, np.int32)  # a branch, and its place in the list
    listed, ends = np.empty((1024, 2), np.int32), np.empty(len(last_branches), np.int32)
    for leaf, last in enumerate(last_branches):
        branch, depth = last + 0, 0
        while branch != NO_BRANCH and seen[branch % slots, 0] != branch:
            branch, depth = node_branch[branch >> 1] + 0, depth + 1
        above = -1 if branch == NO_BRANCH else seen[branch % slots, 1]
        while count + depth > len(listed):
            listed = np.concatenate((listed, listed))
        branch = last + 0
        for place in range(count + depth - 1, count - 1, -1):
            listed[place, 0], listed[place, 1] = branch, place - 1 if place > count else above
            seen[branch % slots, 0], seen[branch % slots, 1] = branch, place
            branch = node_branch[branch >> 1] + 0
        count += depth
        ends[leaf] = count - 1 if depth else above
    sums = np.zeros(count + 1)  # the last stands for the root
    for place in range(count):
        ahead = listed[min(place + 4, count - 1), 0] >> 1
        fetch_row(weight, ahead)
        fetch_row(bias, ahead)
        left, right = _branch_costs(weight, bias, listed[place, 0] >> 1, hidden)
        sums[place] = sums[listed[place, 1]] - (right if listed[place, 0] & 1 else left)
    log_probs: Array = sums[ends]
    return log_probs
