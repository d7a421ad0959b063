"""Decide whether tonight continues from an earlier model, and how the sessions are split."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage.columns import read_columns
from seqrec_jobs.storage.days import day_number, day_of
from seqrec_jobs.storage.facts import (
    DatasetFacts,
    DayFacts,
    Sample,
    Split,
)
from seqrec_jobs.storage.pieces import DAY_FILE
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Store, Table
from seqrec_jobs.transforms.split import holdout_start
from seqrec_model.data.counts import DAY_MS

MAX_SAMPLE_PLAYS = 50_000
SHAPING = ("model.", "sessions.", "filter.", "feedback.", "blend.", "dataset.min_track_plays")
"""A model made with other values of these settings cannot be continued."""


Days = dict[int, Table[DayFacts]]


@dataclass(frozen=True)
class Plan:
    split: Split
    reason: str
    parent: Version | None = None
    """The model to continue from."""


def plan(run: Run, days: Days, event_days: dict[int, str]) -> Plan:
    """`event_days` has a digest of each day's likes and other events."""
    start = holdout_start([table.facts for table in days.values()], run.settings.dataset)
    split = Split(fresh_since_ms=start)
    earlier = None if run.options.sweep else Registry(run.config).champion_before(run.as_of)
    if earlier is None:
        return Plan(split, "part of a sweep" if run.options.sweep else "no earlier champion")

    since = day_number(earlier.as_of)
    newer = sum(table.facts.plays for day, table in days.items() if day >= since)
    share = min(run.settings.promote.sample_share, MAX_SAMPLE_PLAYS / max(newer, 1))
    split = Split(fresh_since_ms=start, sample=Sample(since_ms=since * DAY_MS, share=share))
    trained = run.store.find(DatasetFacts, earlier.dataset)
    if trained is None:
        return Plan(split, f"the tables of version {earlier.number} are gone")
    before = {day: key for day, key in trained.facts.days.items() if day in run.days}
    reason = _reason_to_rebuild(run, earlier) or _removed_input(run, before, days)
    if reason:
        return Plan(split, reason)

    changed = {day for day, table in days.items() if before.get(day) != table.cache_key}
    seen = trained.facts.event_days
    changed |= {day for day in days if seen.get(day) != event_days.get(day)}
    warm = Split(
        fresh_since_ms=since * DAY_MS,
        sample=split.sample,
        warm=True,
        changed_days=tuple(sorted(changed)),
        parents_sample=trained.facts.split.sample,
    )
    return Plan(warm, f"days changed since version {earlier.number}: {len(changed)}", earlier)


def _reason_to_rebuild(run: Run, earlier: Version) -> str | None:
    settings = run.settings.train
    differing = [
        key
        for key, value in recipe(run.settings).items()
        if key.startswith(SHAPING) and earlier.recipe.get(key, value) != value
    ]
    if not settings.warm_start:
        return "train.warm_start is off"
    if differing:
        return f"settings changed: {', '.join(differing)}"
    if (run.as_of - earlier.built_on).days >= settings.rebuild_days:
        return f"the last full build was for {earlier.built_on}"
    if earlier.drift > settings.max_drift:
        return f"the tree has drifted to {earlier.drift:.0%} above Huffman depth"
    return None


def _removed_input(run: Run, before: dict[int, str], days: Days) -> str | None:
    """A network cannot unlearn, so plays that have left the input force a rebuild."""
    if not before:
        return "the window no longer holds any day that the champion saw"
    changed = [
        (day, key) for day, key in before.items() if day not in days or days[day].cache_key != key
    ]
    pairs = [(key, days.get(day)) for day, key in changed]
    lost = Cluster(run.settings).map("Look for removed plays", partial(_lost, run.store), pairs)
    gone = [day for (day, _), is_lost in zip(changed, lost, strict=True) if is_lost]
    return f"plays of {day_of(gone[0])} have left the input" if gone else None


def _lost(store: Store, pair: tuple[str, Table[DayFacts] | None]) -> bool:
    old, new = store.find(DayFacts, pair[0]), pair[1]
    if old is None or new is None:
        return True
    was, now = (
        plays["user"] * 31 + plays["track"] * 0x9E3779B1 + plays["start"]
        for plays in (read_columns(old.file(DAY_FILE)), read_columns(new.file(DAY_FILE)))
    )
    return not np.isin(was, now).all()
