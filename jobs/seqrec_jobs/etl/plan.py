"""Decide whether tonight continues from an earlier model, and how the sessions are split."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seqrec_jobs.etl.cluster import Cluster
from seqrec_jobs.etl.columns import read_columns
from seqrec_jobs.etl.roles import Sample, Split, holdout_start
from seqrec_jobs.etl.sessionize import FILE
from seqrec_jobs.runs import DAY_MS, Run, day_number, day_of, recipe
from seqrec_jobs.tables import Store, Table
from seqrec_jobs.training.registry import Version

MAX_SAMPLE_PLAYS = 50_000
SHAPING = ("model.", "sessions.", "filter.", "feedback.", "blend.", "dataset.min_track_plays")
"""A model made with other values of these settings cannot be continued."""


@dataclass(frozen=True)
class Plan:
    split: Split
    reason: str
    parent: Version | None = None
    """The model to continue from."""


def plan(run: Run, days: dict[int, Table], event_days: dict[int, str]) -> Plan:
    """`event_days` has a digest of each day's likes and other events."""
    split = Split(holdout_start(list(days.values()), run.settings.dataset))
    earlier = None if run.options.sweep else run.registry.champion_before(run.as_of)
    if earlier is None:
        return Plan(split, "part of a sweep" if run.options.sweep else "no earlier champion")

    since = day_number(earlier.as_of)
    newer = sum(table.facts["plays"] for day, table in days.items() if day >= since)
    share = min(run.settings.promote.sample_share, MAX_SAMPLE_PLAYS / max(newer, 1))
    split = replace(split, sample=Sample(since * DAY_MS, share))
    trained = run.store.find("dataset", earlier.dataset)
    if trained is None:
        return Plan(split, f"the tables of version {earlier.number} are gone")
    before = {int(day): key for day, key in trained.facts["days"].items() if int(day) in run.days}
    reason = _reason_to_rebuild(run, earlier) or _removed_input(run, before, days)
    if reason:
        return Plan(split, reason)

    changed = {day for day, table in days.items() if before.get(day) != table.key}
    seen = trained.facts["event_days"]
    changed |= {day for day in days if seen.get(str(day)) != event_days.get(day)}
    warm = Split(
        since * DAY_MS,
        split.sample,
        warm=True,
        changed_days=tuple(sorted(changed)),
        parents_sample=Sample(**trained.facts["split"]["sample"]),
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


def _removed_input(run: Run, before: dict[int, str], days: dict[int, Table]) -> str | None:
    """A network cannot unlearn, so plays that have left the input force a rebuild."""
    if not before:
        return "the window no longer holds any day that the champion saw"
    changed = [(day, key) for day, key in before.items() if day not in days or days[day].key != key]
    pairs = [(key, days.get(day)) for day, key in changed]
    lost = Cluster(run.settings).map("Look for removed plays", partial(_lost, run.store), pairs)
    gone = [day for (day, _), is_lost in zip(changed, lost, strict=True) if is_lost]
    return f"plays of {day_of(gone[0])} have left the input" if gone else None


def _lost(store: Store, pair: tuple[str, Table | None]) -> bool:
    old, new = store.find("sessionize", pair[0]), pair[1]
    if old is None or new is None:
        return True
    was, now = (
        plays["user"] * 31 + plays["track"] * 0x9E3779B1 + plays["start"]
        for plays in (read_columns(old.file(FILE)), read_columns(new.file(FILE)))
    )
    return not np.isin(was, now).all()
