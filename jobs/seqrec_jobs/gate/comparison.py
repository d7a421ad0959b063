"""Score a challenger and a champion on the same plays."""

from typing import NamedTuple

import numpy as np

from seqrec_jobs.registry.client import Version
from seqrec_jobs.storage.columns import concatenate
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import DatasetFacts, DayFacts, Sample
from seqrec_jobs.storage.pieces import read_some_listeners
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import classify
from seqrec_model.data.sessions import Sessions
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.evaluation.scoring import Scores, scores_of
from seqrec_model.recommender import Recommender
from seqrec_model.runtime.arrays import Array, among, run_offsets

CLEARLY = 2.58
"""Standard deviations by which a challenger must trail; chance alone does that one night in 200."""
NEW_CASES = 5000
GOOD_DAYS, GOOD_SESSIONS, GOOD_SESSION_PLAYS = 28, 32, 7
"""Few cases will do on those, as they are only to show a collapse."""


class Comparison(NamedTuple):
    """Whether each model had each positive case's track in its top 20."""

    challenger: Array
    champion: Array
    sessions: Array

    def clearly_below(self, share: float) -> bool:
        """Has the challenger less than this share of the champion's hit rate, and not by chance?"""
        if not len(self.sessions) or self.challenger.mean() >= share * self.champion.mean():
            return False
        # Were they equal, each session's gain might as well have had the other sign. Unlike a
        # standard error, that does not make two or three sessions that agree look certain.
        gains = np.bincount(self.sessions, self.challenger - self.champion)
        return bool(gains.sum() < -CLEARLY * np.sqrt((gains**2).sum()))

    def __str__(self) -> str:
        return f"{self.challenger.mean():.3f} against {self.champion.mean():.3f}"


def compare(
    models: tuple[Recommender, Recommender],
    plays: Holdout,
    ways: tuple[str, ...],
    *,
    profiles: bool,
) -> dict[str, Comparison]:
    """A way is `served`, or `network` for that alone. With no case to count, there are none."""

    if not len(plays):
        return {}
    ours, theirs = (scores_of(each, plays, ways, profiles=profiles) for each in models)
    # The challenger is right not to offer what the tracks file has withdrawn.
    catalogue = models[0].model.catalogue
    targets = np.delete(plays.sessions.tracks, plays.sessions.offsets[:-1])
    counted = ours.positive & ~among(targets, catalogue.keys[~catalogue.available])

    def hits(scores: Scores, way: str) -> Array:
        return (scores.ranks[way][counted] > 0).astype(float)

    sessions = ours.sessions[counted]
    return {w: Comparison(hits(ours, w), hits(theirs, w), sessions) for w in ways if len(sessions)}


def new_to_both(dataset: Dataset, champion: Version) -> Holdout:
    """Return the sample if it is newer than the champion or, in a rerun, was kept from it too."""
    ours = dataset.table.facts.split.sample
    trained = dataset.run.store.peek(DatasetFacts, champion.dataset)
    theirs = trained.facts.split.sample if trained else Sample()
    unseen = ours.since_ms >= day_number(champion.as_of) * DAY_MS or (
        theirs.since_ms <= ours.since_ms and theirs.share >= ours.share
    )
    return dataset.cases("sample").split(NEW_CASES if unseen else 0)[0]


def known_to_be_good(dataset: Dataset, champion: Version) -> Holdout:
    """Draw sessions from the champion's own last weeks, but for days that are due to expire."""
    run = dataset.run
    trained = run.store.peek(DatasetFacts, champion.dataset)
    days = trained.facts.days if trained else {}
    span = min(day_number(champion.as_of) - min(days, default=0), GOOD_DAYS, len(run.days))
    keys = [key for day, key in days.items() if day >= run.days.stop - span]
    tables = [table for key in keys if (table := run.store.find(DayFacts, key))] or [
        run.store.get(DayFacts, key) for key in [*dataset.table.facts.days.values()][-GOOD_DAYS:]
    ]
    plays = concatenate([read_some_listeners(table) for table in tables])
    feedback = classify(plays["ms"], plays["flags"], run.settings.feedback.listen_seconds)
    sessions = Sessions(run_offsets(plays["opens"]), plays["track"], feedback)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(sessions.lengths > 1))
    wanted = max(GOOD_SESSIONS, run.settings.promote.min_cases)
    chosen = sessions.take(drawn[:wanted], GOOD_SESSION_PLAYS)
    return Holdout(chosen, [""] * len(chosen))
