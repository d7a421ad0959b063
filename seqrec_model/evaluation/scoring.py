"""Run systems over a holdout, each against the whole catalogue."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from seqrec_model.arrays import Array
from seqrec_model.blend.evidence import NO_HISTORY
from seqrec_model.choosing import Filter, choose
from seqrec_model.evaluation.baselines import System
from seqrec_model.evaluation.cases import Case
from seqrec_model.evaluation.metrics import K, rank_of, summarise
from seqrec_model.model import Model, Query
from seqrec_model.vocabulary import UNKNOWN

HEAD_SHARE = 0.5
"""The head is the most popular tracks that together have this share of positive plays."""


def systems_of(model: Model) -> dict[str, System]:
    """The model's ways of answering, through the same code as a request."""

    def answering(variant: Model) -> System:
        return lambda query: choose(variant, query, K, Filter()).tracks

    systems = {"network": answering(replace(model, ranker=None))}
    if model.ranker is not None:
        systems["blend"] = answering(model)
    return systems


def anonymous(system: System) -> System:
    return lambda query: system(query._replace(history=NO_HISTORY))


@dataclass(frozen=True)
class Scores:
    ranks: dict[str, Array]
    """Per system and case."""
    coverage: dict[str, float]
    """The share of known tracks that each system ever recommended."""
    positive: Array
    sessions: Array
    slices: dict[str, Array]
    log_probs: Array
    """The network's, of the positive targets that it knows."""

    def figures(self, system: str) -> dict[str, float]:
        figures = summarise(self.ranks[system], self.positive, self.sessions, self.slices)
        return figures | {f"coverage_{K}": self.coverage[system]}


def score(model: Model, systems: dict[str, System], cases: Iterable[Case]) -> Scores:
    ranks: dict[str, list[int]] = {name: [] for name in systems}
    shown = {name: np.zeros(len(model.catalogue), bool) for name in systems}
    facts: dict[str, list[int]] = defaultdict(list)
    log_probs = []
    for query, target, positive, after_skip, session in cases:
        for name, system in systems.items():
            tracks = system(query)[:K]
            shown[name][tracks] = True
            ranks[name].append(rank_of(target, tracks))
        known = positive and target != UNKNOWN != model.rows[target]
        if known and (coming := model.next_track(query)):
            log_probs.append(coming.log_probs(model.rows[[target]])[0])
        row = {"target": target, "positive": positive, "after_skip": after_skip, "session": session}
        for name, value in (row | {"repeat": _heard(query, target)}).items():
            facts[name].append(value)

    targets, sessions = (np.array(facts[name], np.int64) for name in ("target", "session"))
    positives, repeats, after_skips = (
        np.array(facts[n], bool) for n in ("positive", "repeat", "after_skip")
    )
    popular = model.counts.popular
    plays = np.cumsum(model.counts.positive[popular], dtype=np.float64)
    head = np.isin(targets, popular[: 1 + np.searchsorted(plays, HEAD_SHARE * plays[-1])])
    return Scores(
        {name: np.array(found, np.int64) for name, found in ranks.items()},
        {name: int(seen.sum()) / len(popular) for name, seen in shown.items()},
        positives,
        sessions,
        {
            "repeat": repeats,
            "new": ~repeats,
            "head": head,
            "tail": ~head,
            "after_skip": after_skips,
        },
        np.array(log_probs),
    )


def _heard(query: Query, target: int) -> bool:
    return target in query.tracks or target in query.history.tracks
