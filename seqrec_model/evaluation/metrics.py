"""Ranking metrics. A rank counts from 1, and 0 is a miss, as an unknown target always is."""

import numpy as np

from seqrec_model.runtime.arrays import Array

K = 20
Z_95 = 1.96


def rank_of(target: int, tracks: Array) -> int:
    places = np.flatnonzero(tracks[:K] == target)
    return int(places[0]) + 1 if len(places) else 0


def per_case(ranks: Array) -> dict[str, Array]:
    hit, safe = ranks > 0, ranks.clip(min=1)
    return {
        f"hit_rate_{K}": hit * 1.0,
        f"mrr_{K}": hit / safe,
        f"ndcg_{K}": hit / np.log2(safe + 1),
    }


def standard_error(values: Array, sessions: Array) -> float:
    """Of the mean. A session's cases are alike, so sessions count as the independent units."""
    count = len(np.unique(sessions))
    if count < 2:
        return float("inf")
    residuals = np.bincount(sessions, values - values.mean())
    return float(np.sqrt((residuals**2).sum() * count / (count - 1)) / len(values))


def summarise(
    ranks: Array, positive: Array, sessions: Array, slices: dict[str, Array]
) -> dict[str, float]:
    """Average over the positive targets; a figure with no cases behind it is left out."""
    figures, values = {}, per_case(ranks)
    hits = values[f"hit_rate_{K}"]
    for name, value in values.items() if positive.any() else ():
        figures[name] = float(value[positive].mean())
        margin = Z_95 * standard_error(value[positive], sessions[positive])
        figures[f"{name}_low"] = max(figures[name] - margin, 0.0)
        figures[f"{name}_high"] = min(figures[name] + margin, 1.0)
    groups = {f"hit_rate_{K}_{name}": chosen & positive for name, chosen in slices.items()}
    groups[f"skipped_hit_rate_{K}"] = ~positive
    return figures | {name: float(hits[rows].mean()) for name, rows in groups.items() if rows.any()}


def differences(ours: Array, theirs: Array, positive: Array, sessions: Array) -> dict[str, float]:
    """Return by how much one system's ranks beat another's on the same cases, with intervals."""
    figures, others = dict[str, float](), per_case(theirs)
    for name, values in per_case(ours).items():
        gains = (values - others[name])[positive]
        mean, margin = float(gains.mean()), Z_95 * standard_error(gains, sessions[positive])
        figures |= {name: mean, f"{name}_low": max(mean - margin, -1.0)}
        figures[f"{name}_high"] = min(mean + margin, 1.0)
    return figures
