"""Which sessions are old, which are fresh, and which are kept back for promotion."""

from collections.abc import Container

import numpy as np

from seqrec_jobs.config.settings import DatasetSettings
from seqrec_jobs.storage.columns import Columns
from seqrec_jobs.storage.digests import mixed
from seqrec_jobs.storage.facts import DayFacts, Sample, Split
from seqrec_model.data.counts import DAY_MS
from seqrec_model.runtime.arrays import Array, run_offsets

OLDER, FRESH, SAMPLE = range(3)
"""The subsets."""


def periods_of(split: Split, newest_ms: int) -> dict[str, int]:
    """Counts are made for all plays and, to score the holdout, for those before it."""
    older = {} if split.warm else {"older": min(split.fresh_since_ms, newest_ms)}
    return {"all": newest_ms} | older


def in_period(plays: Columns, period: str) -> Array:
    chosen: Array = plays["subset"] == OLDER if period == "older" else plays["subset"] != SAMPLE
    return chosen


def until(split: Split, end_ms: int, days: Container[int]) -> Split:
    """Keep what bears on sessions that start before a time, and lie within these days.

    For most weeks that is nothing, whichever night asks.
    """
    return Split(
        fresh_since_ms=min(split.fresh_since_ms, end_ms),
        sample=split.sample if split.sample.since_ms < end_ms else Sample(),
        warm=split.warm or split.fresh_since_ms >= end_ms,
        changed_days=tuple(day for day in split.changed_days if day in days),
        parents_sample=split.parents_sample if split.parents_sample.since_ms < end_ms else Sample(),
    )


def in_sample(sample: Sample, users: Array, starts: Array) -> Array:
    """Mark the sessions, given by listener and start, that the sample holds."""
    hashes = mixed((users ^ starts).view(np.uint64))
    held: Array = (starts >= sample.since_ms) & ((hashes >> 32) < sample.share * 2**32)
    return held


def subsets(split: Split, plays: Columns) -> Array:
    """Return the subset of each play's session."""
    offsets = run_offsets(plays["opens"])
    users, starts = plays["user"][offsets[:-1]], plays["start"][offsets[:-1]]
    fresh = (starts >= split.fresh_since_ms) | in_sample(split.parents_sample, users, starts)
    if split.changed_days:
        changed = np.isin(plays["start"] // DAY_MS, split.changed_days)
        fresh |= np.logical_or.reduceat(changed, offsets[:-1])
    chosen = np.select([in_sample(split.sample, users, starts), fresh], [SAMPLE, FRESH], OLDER)
    return np.repeat(chosen.astype(np.uint8), np.diff(offsets))


def holdout_start(days: list[DayFacts], settings: DatasetSettings) -> int:
    """Find, from the days' quantiles, the time after which the holdout's share of plays lies."""
    times = np.concatenate([day.quantiles for day in days])[::-1]
    plays = [day.plays / len(day.quantiles) for day in days for _ in day.quantiles]
    after = np.cumsum(plays[::-1])
    wanted = min(settings.holdout_share * after[-1], settings.max_holdout_plays)
    return int(times[np.searchsorted(after, wanted)])
