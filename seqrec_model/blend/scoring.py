"""The ranker for one pool, as a CPU kernel.

`Ranker.forward` defines the result, and the tests hold this to it. Most of a candidate's features
are zero, or the same for the whole pool, so this does a third of the first layer's work.

Shapes: C candidates, F features that the ranker reads, S kinds of steering, W and H widths.
"""

from typing import NamedTuple

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.runtime.maths import add_products, tanh


class Weights(NamedTuple):
    """With the standardisation of the features folded in."""

    columns: Array
    """[F] Their places in FEATURES."""
    own: Array
    """[F, W]"""
    rivals: Array
    """[F, W]"""
    bias: Array
    hidden: Array
    """[H, W]"""
    hidden_bias: Array
    outputs: Array
    """[1 + S, H]"""
    outputs_bias: Array
    least: Array
    learnt: Array


@compiled
def _silu(values: Array) -> None:
    for place in range(len(values)):
        half = np.float32(0.5) * values[place]
        values[place] = half + half * tanh(half)


@compiled
def _add_rows(table: Array, rows: Array, amounts: Array, count: int, sums: Array) -> None:
    """Four at a time, so `rows` and `amounts` need room for three more."""
    rows[count : count + 3], amounts[count : count + 3] = 0, 0
    for at in range(0, count, 4):
        a, b, c, d = amounts[at], amounts[at + 1], amounts[at + 2], amounts[at + 3]
        i, j, k, m = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        for unit in range(len(sums)):
            sums[unit] += (
                a * table[i, unit] + b * table[j, unit] + c * table[k, unit] + d * table[m, unit]
            )


@compiled
def score_pool(
    features: Array,
    steering: Array,
    columns: Array,
    own: Array,
    rivals: Array,
    bias: Array,
    hidden: Array,
    hidden_bias: Array,
    outputs: Array,
    outputs_bias: Array,
    least: Array,
    learnt: Array,
) -> tuple[Array, Array]:
    low, high = features[0].copy(), features[0].copy()
    for row in range(len(features)):
        for column in range(len(low)):
            low[column] = min(low[column], features[row, column])
            high[column] = max(high[column], features[row, column])
    shared, varying = bias.copy(), np.flatnonzero(low[columns] != high[columns])
    for feature, column in enumerate(columns):
        fixed = np.float32(low[column] == high[column])
        for unit in range(len(shared)):
            shared[unit] += high[column] * (rivals[feature, unit] + fixed * own[feature, unit])
    rows, amounts = np.empty(len(columns) + 4, np.uint32), np.empty(len(columns) + 4, np.float32)
    first, second = np.empty_like(bias), np.empty_like(hidden_bias)
    logits, shifts = np.empty(len(features), np.float32), np.zeros(len(features), np.float32)
    for row in range(len(features)):
        count = 0
        for place in varying:
            rows[count], amounts[count] = place, features[row, columns[place]]
            count += int(amounts[count] != 0)
        for unit in range(len(first)):
            first[unit] = shared[unit]
        _add_rows(own, rows, amounts, count, first)
        _silu(first)
        for unit in range(len(second)):
            second[unit] = hidden_bias[unit]
        add_products(hidden, first, second)
        _silu(second)
        for output in range(len(outputs)):
            if output and not steering[row, output - 1]:
                continue
            total = outputs_bias[output]
            for unit in range(len(second)):
                total += outputs[output, unit] * second[unit]
            if output:
                strength = least[output - 1] + learnt[output - 1] * total * total
                shifts[row] += strength * steering[row, output - 1]
            else:
                logits[row] = total
    return logits, shifts
