"""Which days had real listening, and how much of it a night can expect."""

from collections.abc import Mapping
from itertools import pairwise
from statistics import median

from seqrec_jobs.storage.days import day_of

USUAL_DAYS = 14
WEEK = 7
STEADY_PLAYS = 300
"""A service with fewer on its quiet days may have a nearly empty one by chance."""


def listening_days(plays: Mapping[int, int]) -> list[int]:
    """Return in order the days that have more than stray rows, given each day's plays.

    Stray rows are a handful beside the days before or, after a long silence, well short of them.
    A week of them on end is real listening, only less.
    """
    real: list[int] = []
    for day in sorted(day for day in plays if plays[day]):
        usual = median(plays[earlier] for earlier in real[-USUAL_DAYS:]) if real else 0
        handful = max(usual / 200, min(4, usual / 20))
        stray = usual / 4 if real and day - real[-1] > WEEK else handful
        if plays[day] > stray or all(
            plays.get(day - back) and day - back > real[-1] for back in range(WEEK)
        ):
            real.append(day)
    return real


def quiet_day(plays: Mapping[int, int], before: int) -> int:
    """Return the plays of a quiet day in the two weeks before one: the fewest but for an outage."""
    first = max(min(listening_days(plays), default=before), before - USUAL_DAYS)
    fewest = sorted(plays.get(day, 0) for day in range(first, before))
    return fewest[min(1, len(fewest) - 1)] if fewest else 0


def early_end(plays: Mapping[int, int], as_of: int) -> str | None:
    """Say so if the listening ends longer before a run's date than this service is ever silent."""
    real = listening_days(plays)
    silent = as_of - 1 - real[-1]
    longest = max((after - day - 1 for day, after in pairwise(real)), default=0)
    if silent <= (0 if quiet_day(plays, real[-1] + 1) >= STEADY_PLAYS else longest + 2):
        return None
    return (
        f"the listening ends on {day_of(real[-1])}, but the run is for {day_of(as_of)}. Wait for "
        f"the missing logs, or use --as-of {day_of(real[-1] + 1)}"
    )


def too_few(new_plays: int, quiet: int, ratio: float) -> str | None:
    if quiet < STEADY_PLAYS or new_plays * ratio >= quiet:
        return None
    return (
        f"only {new_plays:,} plays are new to the champion, and even a quiet day has {quiet:,}, "
        "which is too little evidence. Run again once the rest of the logs are in"
    )
