"""Run systems over a holdout, each against the whole catalogue."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from seqrec_model.blend.evidence import NO_HISTORY
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.evaluation.baselines import System
from seqrec_model.evaluation.cases import Case, Holdout
from seqrec_model.evaluation.metrics import K, rank_of, summarise
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.decoding import Constraints, top_k
from seqrec_model.inference.query import NOTHING, Query
from seqrec_model.inference.ranking import next_track
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.workers import in_processes

HEAD_SHARE = 0.5
"""The head is the most popular tracks that together have this share of positive plays."""


def served(model: Bundle) -> str:
    """Name the system that answers the model's requests."""
    return "blend" if model.blends else "network_with_head" if model.ranker else "network"


def systems_of(model: Bundle) -> dict[str, System]:
    """The model's ways of answering, through the same code as a request. The served one is last."""

    def answering(variant: Bundle) -> System:
        return lambda query: top_k(variant, query, K, Constraints(model.catalogue.available)).tracks

    return {"network": answering(replace(model, ranker=None)), served(model): answering(model)}


def without_profile(query: Query) -> Query:
    return Query() if query.is_start else query._replace(history=NO_HISTORY)


def anonymous(system: System) -> System:
    return lambda query: system(without_profile(query))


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


class _Outcome(NamedTuple):
    target: int
    positive: bool
    after_skip: bool
    session: int
    repeat: bool
    log_prob: float | None
    answers: list[Array]


def score(
    model: Bundle, systems: dict[str, System], cases: Iterable[Case], *, likelihood: bool = True
) -> Scores:
    """Without `likelihood`, the scores have no `log_probs`."""

    def outcome(case: Case) -> _Outcome:
        query, target, positive, after_skip, session = case
        known = likelihood and positive and target != UNKNOWN != model.rows[target]
        coming = next_track(model, query) if known and len(query.tracks) else None
        log_prob = coming.log_probs(model.rows[[target]])[0] if coming else None
        answers = [system(query)[:K].copy() for system in systems.values()]
        heard = target in query.tracks or target in query.history.tracks
        return _Outcome(target, positive, after_skip, session, heard, log_prob, answers)

    outcomes = list(in_processes(outcome, cases))

    def column(name: str, kind: type) -> Array:
        return np.array([getattr(each, name) for each in outcomes], kind)

    ranks, coverage = {}, {}
    for place, name in enumerate(systems):
        ranks[name] = np.array([rank_of(o.target, o.answers[place]) for o in outcomes], np.int64)
        shown = np.unique(np.concatenate([NOTHING, *(o.answers[place] for o in outcomes)]))
        coverage[name] = len(shown) / len(model.counts.popular)
    targets, repeats = column("target", int), column("repeat", bool)
    popular = model.counts.popular
    plays = np.cumsum(model.counts.positive[popular], dtype=np.float64)
    head = np.isin(targets, popular[: 1 + np.searchsorted(plays, HEAD_SHARE * plays[-1])])
    slices = {"repeat": repeats, "new": ~repeats, "head": head, "tail": ~head}
    slices["unplayed"] = (targets != UNKNOWN) & (model.counts.plays[targets] == 0)
    return Scores(
        ranks,
        coverage,
        column("positive", bool),
        column("session", int),
        slices | {"after_skip": column("after_skip", bool)},
        np.array([each.log_prob for each in outcomes if each.log_prob is not None]),
    )


def scores_of(
    recommender: Recommender,
    plays: Holdout,
    ways: Iterable[str] = ("served",),
    *,
    profiles: bool = True,
) -> Scores:
    """Score a whole model. A way is `served`, or `network` for that alone."""
    model, systems = recommender.model, systems_of(recommender.model)
    by_way = {"network": systems["network"], "served": systems[served(model)]}
    listeners = recommender.listeners if profiles else None
    cases = plays.cases(model, listeners.profile if listeners else lambda user_id: None)
    return score(model, {way: by_way[way] for way in ways}, cases, likelihood=False)
