"""Which sessions are old, which are fresh, and which are kept back for promotion."""

from dataclasses import dataclass

import numpy as np

from seqrec_jobs.etl.columns import Columns
from seqrec_jobs.etl.sessionize import QUANTILES
from seqrec_jobs.runs import DAY_MS
from seqrec_jobs.settings import DatasetSettings
from seqrec_jobs.tables import Table
from seqrec_model.arrays import Array, run_offsets

OLDER, FRESH, SAMPLE = range(3)


@dataclass(frozen=True)
class Sample:
    """A hashed share of the sessions that start at or after a time."""

    since_ms: int = 0
    share: float = 0.0

    def holds(self, users: Array, starts: Array) -> Array:
        mixed = (users ^ starts).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing
            mixed = (mixed ^ (mixed >> 31)) * np.uint64(multiplier)
        held: Array = (starts >= self.since_ms) & ((mixed >> 32) < self.share * 2**32)
        return held


@dataclass(frozen=True)
class Split:
    fresh_since_ms: int
    """The start of the holdout or, for a warm start, the parent's `as_of`."""
    sample: Sample = Sample()
    warm: bool = False
    changed_days: tuple[int, ...] = ()
    parents_sample: Sample = Sample()
    """Kept back from the parent, so fresh tonight."""

    def roles(self, plays: Columns) -> Array:
        """Return the role of each play's session."""
        offsets = run_offsets(plays["opens"])
        users, starts = plays["user"][offsets[:-1]], plays["start"][offsets[:-1]]
        fresh = (starts >= self.fresh_since_ms) | self.parents_sample.holds(users, starts)
        if self.changed_days:
            changed = np.isin(plays["start"] // DAY_MS, self.changed_days)
            fresh |= np.logical_or.reduceat(changed, offsets[:-1])
        roles = np.select([self.sample.holds(users, starts), fresh], [SAMPLE, FRESH], OLDER)
        return np.repeat(roles.astype(np.uint8), np.diff(offsets))


def holdout_start(days: list[Table], settings: DatasetSettings) -> int:
    """Find, from the days' quantiles, the time after which the holdout's share of plays lies."""
    times = np.concatenate([day.facts["quantiles"] for day in days])[::-1]
    after = np.cumsum(np.repeat([day.facts["plays"] / QUANTILES for day in days], QUANTILES)[::-1])
    wanted = min(settings.holdout_share * after[-1], settings.max_holdout_plays)
    return int(times[np.searchsorted(after, wanted)])
