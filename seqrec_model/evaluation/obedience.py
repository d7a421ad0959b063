"""Measure whether a model's answers obey feedback."""

from itertools import pairwise

import numpy as np

from seqrec_model.inference.bundle import Bundle
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import Array

ORDER = ("liked", "listened", "skipped", "deleted")
"""From the feedback that must pull hardest to that which must pull least."""
TOP, GROUP = 10, 12


def pulls(recommender: Recommender, pairs: list[tuple[Array, Array]]) -> dict[int, Array]:
    """Play two tracks of a pair's first group, then one or three of its second.

    For 1 and for 3, return [pairs, ORDER]: how many of the top ten are of the second group.
    """
    ids, counts = recommender.model.catalogue.labels["track_id"], {}
    for plays in (1, 3):
        counts[plays] = np.zeros((len(pairs), len(ORDER)), int)
        for row, (first, second) in enumerate(pairs):
            opening, others = ids.take(first[:2]).to_pylist(), ids.take(second).to_pylist()
            for column, kind in enumerate(ORDER):
                flag = {} if kind == "listened" else {kind: True}
                session = [*opening, *({"track_id": track} | flag for track in others[:plays])]
                answer = recommender.recommend(session, TOP, repeats=False)
                counts[plays][row, column] = len(
                    {t["track_id"] for t in answer["tracks"]} & {*others}
                )
    return counts


def well_played_pairs(model: Bundle, count: int, seed: int = 0) -> list[tuple[Array, Array]]:
    """Draw pairs of artists, as their tracks. Without artists, like tracks stand in."""
    groups: list[Array] = []
    taken = np.zeros(len(model.catalogue), bool)
    for track in model.counts.popular[: 20 * count]:
        if len(groups) < count and not taken[track]:
            group = _group(model, track)
            if len(group) > 3 and not taken[group].any():
                groups.append(group)
            taken[group] = True
    rng = np.random.default_rng(seed)
    drawn = [rng.choice(len(groups), 2, replace=False) for _ in range(count * (len(groups) > 1))]
    return [(groups[first], groups[second]) for first, second in drawn]


def _group(model: Bundle, track: int) -> Array:
    if (artist := model.catalogue.artists[track]) >= 0:
        return model.counts.of_artist(artist)
    return np.argsort(-model.vectors.cosines_to(track), kind="stable")[:GROUP]


def disobedience(recommender: Recommender, pairs: int = 10) -> str | None:
    """Say how the answers break the order of feedback by more than a stray track, if they do."""
    drawn = well_played_pairs(recommender.model, pairs)
    for plays, counts in pulls(recommender, drawn).items() if drawn else ():
        for (better, more), (worse, less) in pairwise(zip(ORDER, counts.mean(0), strict=True)):
            if less > more + 0.25:
                return (
                    f"{plays} {worse} plays bring {less:.1f} tracks like them into the top {TOP}, "
                    f"and as many {better} ones only {more:.1f}"
                )
    return None
