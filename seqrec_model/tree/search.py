"""Exact probabilities and exact top-k for one hidden state, without scoring the catalogue."""

import heapq

import numpy as np

from seqrec_model.arrays import Array, compiled
from seqrec_model.tree.structure import NO_TURN


@compiled
def _turn_costs(weight: Array, bias: Array, node: int, hidden: Array) -> tuple[float, float]:
    """Return -log P of turning left, and of turning right."""
    total = bias[node]
    for column in range(len(hidden)):
        total += weight[node, column] * hidden[column]
    logit = float(total)
    likelier = np.log(1 + np.exp(-abs(logit)))  # much faster than log1p, and within 1e-16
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
            left, right = _turn_costs(weight, bias, child, hidden)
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
    node_turn: Array, last_turns: Array, weight: Array, bias: Array, hidden: Array
) -> Array:
    """Sum the turns to each leaf. Paths share their upper nodes, so recent ones are remembered."""
    slots = 2048
    seen, seen_cost = np.full(slots, NO_TURN - 1), np.empty(slots)
    log_probs, path = np.empty(len(last_turns)), [0]
    for place in range(len(last_turns)):
        turn = last_turns[place] + 0
        path.clear()
        while turn != NO_TURN and seen[turn % slots] != turn:
            path.append(turn)
            turn = node_turn[turn >> 1] + 0
        cost = 0.0 if turn == NO_TURN else seen_cost[turn % slots]
        while path:
            turn = path.pop()
            left, right = _turn_costs(weight, bias, turn >> 1, hidden)
            seen[turn % slots], seen_cost[turn % slots] = turn, cost + (right if turn & 1 else left)
            cost = seen_cost[turn % slots]
        log_probs[place] = -cost
    return log_probs
