"""How the days that a model learnt from have changed since: expiry is normal, loss is not."""

from collections.abc import Collection, Mapping
from statistics import median
from typing import NamedTuple

from seqrec_jobs.config.settings import PromoteSettings
from seqrec_jobs.storage.columns import Columns
from seqrec_jobs.storage.days import day_of
from seqrec_model.runtime.arrays import Array, among

REMEDY = "Check that input.path is this service's and that all of it is there"


class DayChange(NamedTuple):
    """Counts of plays."""

    before: int
    now: int
    lost: int = 0
    """Those from before that are gone."""
    new: int = 0
    """Those of now that were not there, or had other feedback."""
    cut: bool = False
    """The lost ones are the day's earliest."""

    @property
    def mostly_gone(self) -> bool:
        return 2 * self.now < self.before


Changes = Mapping[int, DayChange]
"""For each day of tonight's window that the model learnt from."""


def day_change(before: Columns, now: Columns) -> DayChange:
    def plays(day: Columns, *more: str) -> Array:
        mixed = day["user"] * 31 + day["track"] * 0x9E3779B1 + day["start"]
        for name in more:
            mixed = mixed * 0x2545F4914F6CDD1D + day[name]
        hashes: Array = mixed
        return hashes

    lost = ~among(plays(before), plays(now))
    new = ~among(plays(now, "ms", "flags"), plays(before, "ms", "flags"))
    cut = lost.any() and before["start"][lost].max() <= now["start"].min()
    return DayChange(len(lost), len(new), int(lost.sum()), int(new.sum()), bool(cut))


def expired(changes: Changes) -> set[int]:
    """Return the oldest days that have aged out of the input, and the one that is ageing out."""
    stray = median(change.before for change in changes.values()) / 50 if changes else 0
    days: set[int] = set()
    for day, change in sorted(changes.items()):
        if change.mostly_gone:
            days.add(day)
        elif change.before > stray:
            return days | {day} if days or change.cut else days
    return days


def lost_plays(changes: Changes) -> dict[int, int]:
    """Count by day the plays that have left the input other than by age."""
    aged = expired(changes)
    return {day: c.lost for day, c in sorted(changes.items()) if c.lost and day not in aged}


def shrinkage(changes: Changes, days: Collection[int], limits: PromoteSettings) -> str | None:
    """Say so if the input, which has these days, is much less than the model's, or another.

    One day of three or more may always go: that is a bad day, and must not stop every night.
    """
    aged = expired(changes)
    left = len([day for day in days if not (day in aged and changes[day].mostly_gone)])
    spare = len(changes) >= 3
    if left < min(len(changes) * (1 - limits.max_shrink), len(changes) - spare):
        return (
            f"the window has shrunk: the champion learnt from {len(changes)} days, and the input "
            f"has {left}. {REMEDY}"
        )
    lost = lost_plays(changes)
    total = sum(change.before for day, change in changes.items() if day not in aged)
    if len(lost) > spare and sum(lost.values()) > limits.max_lost_share * total:
        return (
            f"{sum(lost.values()) / total:.0%} of the plays that the champion learnt from are not "
            f"in the input, from {day_of(min(lost))} on. {REMEDY}"
        )
    return None
