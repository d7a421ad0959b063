"""Compare tonight's days with those that a version learnt from."""

from collections.abc import Callable
from datetime import date
from functools import cache, partial
from statistics import median

from seqrec_jobs.gate.calendar import listening_days
from seqrec_jobs.gate.window import Changes, DayChange, day_change
from seqrec_jobs.registry.client import Version
from seqrec_jobs.spark.cluster import Cluster
from seqrec_jobs.storage.days import day_of
from seqrec_jobs.storage.facts import DatasetFacts, DayFacts
from seqrec_jobs.storage.pieces import read_day
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Store, Table

Days = dict[int, Table[DayFacts]]
ChangesSince = Callable[[str], Changes | None]
"""Takes the cache key of a version's dataset. None: that table is gone."""


def changes_since(run: Run, days: Days) -> ChangesSince:
    @cache
    def since(dataset: str) -> Changes | None:
        trained = run.store.peek(DatasetFacts, dataset)
        if trained is None:
            return None
        before = {day: key for day, key in trained.facts.days.items() if day in run.days}
        usual = int(median(table.facts.plays for table in days.values()))
        changes, pairs = {}, {}
        for day, key in before.items():
            if day not in days:
                old = run.store.peek(DayFacts, key)
                plays = old.facts.plays if old else usual
                changes[day] = DayChange(plays, 0, lost=plays)
            elif days[day].cache_key == key:
                changes[day] = DayChange(days[day].facts.plays, days[day].facts.plays)
            else:
                pairs[day] = key, days[day]
        work = partial(_compare, run.store, usual)
        sizes = [new.facts.plays for _, new in pairs.values()]
        found = Cluster(run.settings).map("Compare changed days", work, [*pairs.values()], sizes)
        return changes | dict(zip(pairs, found, strict=True))

    return since


def _compare(store: Store, usual: int, pair: tuple[str, Table[DayFacts]]) -> DayChange:
    old, new = store.find(DayFacts, pair[0]), pair[1]
    if old is None:  # nothing shows that its plays are still there
        plays = new.facts.plays
        return DayChange(usual, plays, lost=max(usual - plays, 1), new=plays)
    return day_change(read_day(old), read_day(new))


def listening_end(store: Store, version: Version) -> date:
    """Return the day after the last real listening that it learnt from, whatever its `as_of`."""
    trained = store.peek(DatasetFacts, version.dataset)
    keys = trained.facts.days if trained else {}
    tables = {day: store.peek(DayFacts, key) for day, key in keys.items()}
    real = listening_days({day: table.facts.plays for day, table in tables.items() if table})
    return day_of(real[-1] + 1) if real and all(tables.values()) else version.as_of


def is_later(run: Run, version: Version) -> bool:
    """Has the version learnt from days that the run may not see?"""
    return version.as_of > run.as_of and listening_end(run.store, version) > run.as_of
