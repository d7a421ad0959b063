"""Decide whether tonight continues from an earlier model, and how the sessions are split."""

from dataclasses import dataclass

from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.gate.changes import ChangesSince, Days
from seqrec_jobs.gate.window import Changes, lost_plays
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.integrity import is_damaged
from seqrec_jobs.storage.days import day_number, day_of
from seqrec_jobs.storage.facts import DatasetFacts, Sample, Split
from seqrec_jobs.storage.forgotten import Forgotten
from seqrec_jobs.storage.profiles import with_profiles
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.transforms.split import holdout_start
from seqrec_model.data.counts import DAY_MS

MAX_SAMPLE_PLAYS = 50_000
SHAPING = ("model.", "sessions.", "filter.", "feedback.", "blend.", "dataset.min_track_plays")
"""A model made with other values of these settings cannot be continued."""


@dataclass(frozen=True)
class Plan:
    split: Split
    reason: str
    parent: Version | None = None
    """The model to continue from."""


def plan(
    run: Run, registry: Registry, days: Days, event_days: dict[int, str], changes: ChangesSince
) -> Plan:
    """`event_days` has a digest of each day's likes and other events."""
    start = holdout_start([table.facts for table in days.values()], run.settings.dataset)
    split = Split(fresh_since_ms=start)
    earlier = None if run.options.sweep else registry.champion_before(run.as_of)
    if earlier is None:
        return Plan(split, "part of a sweep" if run.options.sweep else "no earlier champion")

    since = day_number(earlier.as_of)
    newer = sum(table.facts.plays for day, table in days.items() if day >= since)
    share = min(run.settings.promote.sample_share, MAX_SAMPLE_PLAYS / max(newer, 1))
    split = Split(fresh_since_ms=start, sample=Sample(since_ms=since * DAY_MS, share=share))
    trained, by_day = with_profiles(run.store, earlier.dataset), changes(earlier.dataset)
    if trained is None or by_day is None:
        return Plan(split, f"the tables of version {earlier.number} are gone")
    reason = (
        _reason_to_rebuild(run, earlier)
        or _to_unlearn(run, trained.facts, by_day, days)
        or _damage(registry, earlier)
    )
    if reason:
        return Plan(split, reason)

    seen = trained.facts.event_days
    changed = {day for day in days if day not in by_day or by_day[day].new}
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


def _to_unlearn(run: Run, trained: DatasetFacts, changes: Changes, days: Days) -> str | None:
    """A network cannot unlearn, so plays that were taken out force a rebuild. Old age does not."""
    if trained.forgotten != Forgotten.of(run.config).fingerprint:
        return "listeners have been forgotten"
    if not changes.keys() & days.keys():
        return "the window no longer holds any day that the champion saw"
    left_out = {day for day, change in changes.items() if change.now and day not in days}
    gone = left_out | lost_plays(changes).keys()
    return f"plays of {day_of(min(gone))} have left the input" if gone else None


def _damage(registry: Registry, earlier: Version) -> str | None:
    versions = {v.number: v for v in (registry.incumbent(), earlier) if v}  # a rerun has two
    damaged = [number for number, version in versions.items() if is_damaged(registry, version)]
    return f"version {damaged[0]} is damaged" if damaged else None
