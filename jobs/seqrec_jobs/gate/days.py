"""Is a day's listening like that of the days known to be good?

A day is measured by what those days predict of it: whether they know its tracks, and how well
their next-track counts rank its plays. Each of them is measured against the others in the same
way, so the usual figures need no record, and no model that might have learnt the same fault.

A day fails only by a margin that is both wide and beyond chance, with sessions as the unit.
Volume is no measure: a busy or a quiet day teaches nothing wrong.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.gate.calendar import USUAL_DAYS
from seqrec_jobs.storage.columns import Columns, concatenate, take
from seqrec_jobs.transforms.sessions import cut
from seqrec_model.data.feedback import classify, is_positive
from seqrec_model.runtime.arrays import Array, among, run_offsets, run_starts, spans

LEAST_DAYS, LEAST_SESSIONS = 2, 3
SESSION_PLAYS, LISTENER_PLAYS = 50, 500
"""The most that one session, and one listener's day, count for."""
CLEARLY, WHIM = 3.0, 4.0
"""Standard deviations: the first, plus the second shared among the day's listeners, since one
person's whim moves all of their sessions."""
KNOWN, LISTED = 0.15, 0.6
"""A day needs this much of the usual share of plays on known tracks. Releases may take the rest
but, beyond the second figure, only those that the tracks file lists, if there is one."""


class Measure(NamedTuple):
    """A figure from 0 to 1 in each session, and the plays behind it."""

    values: Array
    plays: Array

    @classmethod
    def of(cls, values: Array, sessions: Array) -> "Measure":
        plays, sums = np.bincount(sessions), np.bincount(sessions, values)
        return cls(sums[plays > 0] / plays[plays > 0], plays[plays > 0])

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.plays))


class Measures(NamedTuple):
    negative: Measure
    known: Measure
    predicted: Measure
    """The reciprocal rank of each play, where its track and the one before are known."""


def departure(
    day: Measure, others: Iterable[Measure], listeners: int
) -> tuple[float, float] | None:
    """Return a day's figure and the usual one, if chance does not explain their difference."""
    usual = [other for other in others if len(other.plays)]
    if len(day.plays) < LEAST_SESSIONS or len(usual) < LEAST_DAYS:
        return None
    means = np.array([other.mean for other in usual])
    middle = float(np.median(means))
    values, plays = (np.concatenate(parts) for parts in zip(*usual, strict=True))
    variance = np.average((values - middle) ** 2, weights=plays)
    sampling = np.sqrt(variance * (day.plays**2).sum()) / day.plays.sum()
    daily = 1.4826 * np.median(abs(means - middle))  # a standard deviation that ignores odd days
    chance = (CLEARLY + WHIM / listeners) * max(sampling, daily)
    return (day.mean, middle) if abs(day.mean - middle) > chance else None


def prepared(plays: Columns, listen_seconds: float) -> Columns:
    """Turn rows of a day's table into what is measured."""
    listeners = run_offsets(run_starts(plays["user"]))
    plays = take(plays, spans(listeners[:-1], np.diff(listeners).clip(max=LISTENER_PLAYS)))
    return {
        "user": plays["user"],
        "track": plays["track"],
        "before": np.roll(plays["track"], 1),
        "opens": plays["opens"],
        "session": np.cumsum(cut(plays["opens"], SESSION_PLAYS)),
        "negative": ~is_positive(classify(plays["ms"], plays["flags"], listen_seconds)),
    }


def measured(day: Columns, others: Columns) -> Measures:
    known = among(day["track"], others["track"])
    ranks = _ranks(day, take(others, ~others["opens"]))
    # A session's first play counts as a miss, so that sessions which fall apart are noticed.
    scores = np.where(day["opens"], 0.0, 1 / ranks)
    rows = known & (day["opens"] | np.roll(known, 1))
    return Measures(
        Measure.of(day["negative"], day["session"]),
        Measure.of(known, day["session"]),
        Measure.of(scores[rows], day["session"][rows]),
    )


def _ranks(day: Columns, others: Columns) -> Array:
    """Rank each play among what followed the track before it on other days; infinite if new."""
    ours, theirs = (plays["before"] * 0x9E3779B1 + plays["track"] for plays in (day, others))
    if not len(theirs):
        return np.full(len(ours), np.inf)
    pairs, rows, counts = np.unique(theirs, return_index=True, return_counts=True)
    order = np.lexsort((-counts, others["before"][rows]))
    lengths = np.diff(run_offsets(run_starts(others["before"][rows][order])))
    ranks = np.empty(len(pairs))
    ranks[order] = spans(np.ones_like(lengths), lengths)
    places = np.searchsorted(pairs, ours).clip(max=len(pairs) - 1)
    return np.where(pairs[places] == ours, ranks[places], np.inf)


@dataclass(frozen=True)
class DayCheck:
    settings: Settings
    read: Callable[[int], Columns]
    """Returns some listeners' rows of a day's table."""
    listed: Callable[[], Array] | None = None
    """Returns the keys in the tracks file."""

    def bad_days(self, trusted: Collection[int], doubted: Collection[int]) -> dict[int, str]:
        """Say what is wrong with each doubted day. One that passes helps to judge the next.

        Where the newest trusted day is itself unusual, a person has accepted a change. That kind
        of difference then counts against no day, so a lasting change needs accepting only once.
        """
        good, bad = set(trusted), {}
        plays = cache(lambda day: prepared(self.read(day), self.settings.feedback.listen_seconds))

        def nearest(day: int) -> list[int]:
            return sorted(good - {day}, key=lambda other: (abs(other - day), other))[:USUAL_DAYS]

        @cache
        def measures(day: int) -> Measures:
            return measured(plays(day), concatenate([plays(other) for other in nearest(day)]))

        def faults(day: int) -> dict[str, str]:
            if len(nearest(day)) < LEAST_DAYS:
                return {}
            return self._faults(plays(day), measures(day), list(map(measures, nearest(day))))

        for day in sorted(doubted):
            found = faults(day)
            accepted = faults(max(trusted)) if found and trusted else {}
            if texts := [text for kind, text in found.items() if kind not in accepted]:
                bad[day] = ", and ".join(texts)
            else:
                good.add(day)
        return bad

    def _faults(self, plays: Columns, day: Measures, others: list[Measures]) -> dict[str, str]:
        limits, listeners, found = self.settings.promote, run_starts(plays["user"]).sum(), {}
        negative, known, predicted = (
            departure(ours, usual, listeners) for ours, *usual in zip(day, *others, strict=True)
        )
        if negative and (
            abs(negative[0] - negative[1]) > limits.max_share_change or not negative[0]
        ):
            found["more skips" if negative[0] > negative[1] else "fewer skips"] = (
                f"{negative[0]:.0%} of its plays are negative, against a usual {negative[1]:.0%}, "
                "as when durations change their unit or a column is lost"
            )
        if predicted and predicted[0] < limits.min_predictable * predicted[1]:
            found["tracks"] = (
                f"the days before cannot predict it (MRR {predicted[0]:.3f}, against a usual "
                f"{predicted[1]:.3f}), as when ids or times are mixed up"
            )
        if known and limits.min_predictable and self._too_strange(plays, *known):
            found["tracks"] = (
                f"only {known[0]:.0%} of its plays are of known tracks, against a usual "
                f"{known[1]:.0%}, as after a bad join"
            )
        return found

    def _too_strange(self, plays: Columns, known: float, usual: float) -> bool:
        if known < KNOWN * usual:
            return True
        if known >= LISTED * usual or self.listed is None:
            return False
        return bool(among(plays["track"], self.listed()).mean() < LISTED * usual)
