"""Exact probabilities and exact top-k for one hidden state, without scoring the catalogue."""

import heapq

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled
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
    """Sum the branches to each leaf. Paths share upper nodes, so recent ones are remembered."""
    slots = 2048
    seen, seen_cost = np.full(slots, NO_BRANCH - 1), np.empty(slots)
    log_probs, path = np.empty(len(last_branches)), [0]
    for place in range(len(last_branches)):
        branch = last_branches[place] + 0
        path.clear()
        while branch != NO_BRANCH and seen[branch % slots] != branch:
            path.append(branch)
            branch = node_branch[branch >> 1] + 0
        cost = 0.0 if branch == NO_BRANCH else seen_cost[branch % slots]
        while path:
            branch = path.pop()
            left, right = _branch_costs(weight, bias, branch >> 1, hidden)
            seen[branch % slots], seen_cost[branch % slots] = (
                branch,
                cost + (right if branch & 1 else left),
            )
            cost = seen_cost[branch % slots]
        log_probs[place] = -cost
    return log_probs
