"""Cut the window into calendar weeks, and make the tables of those that are new or have changed.

A week is judged with a day on each side, so a session that crosses its end is seen whole. Following
sessions further would let one player that never stops tie every week to the newest day.
"""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.spark.cluster import PLAYS_PER_TASK, Cluster
from seqrec_jobs.storage.facts import DayFacts, Split, WeekFacts
from seqrec_jobs.storage.pieces import day_files
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Table, cache_key
from seqrec_jobs.transforms.events import Events
from seqrec_jobs.transforms.machines import machines_by_day
from seqrec_jobs.transforms.split import periods_of, until
from seqrec_jobs.transforms.week import Week, make_week
from seqrec_model.data.counts import DAY_MS

log = logging.getLogger("seqrec")
WEEK_LAYOUT = 1
"""Raised when the same days give another table, so that no earlier one is reused."""
WEEK_DAYS, FIRST_MONDAY = 7, 4


def week_tables(
    run: Run, days: dict[int, Table[DayFacts]], events: Events, split: Split
) -> list[Table[WeekFacts]]:
    """Return them oldest first."""
    store, cluster = run.store, Cluster(run.settings)
    machines = machines_by_day(cluster, days, run.settings.filter.max_daily_plays)
    weeks = dict(_weeks(run.settings, days, events, machines, split))
    found = {key: table for key in weeks if (table := store.find(WeekFacts, key))}
    missing = [(store.draft(WeekFacts, key), w) for key, w in weeks.items() if key not in found]
    changed, every = {week.days for _, week in missing}, {week.days for week in weeks.values()}
    log.info("Counting %d of %d weeks", len(changed), len(every))
    sizes = [sum(days[d].facts.plays for d in w.days if d in days) // w.parts for _, w in missing]
    work = partial(make_week, store, run.settings, events)
    found |= {table.cache_key: table for table in cluster.map("Count weeks", work, missing, sizes)}
    return [found[key] for key in weeks]


def _weeks(
    settings: Settings,
    days: dict[int, Table[DayFacts]],
    events: Events,
    machines: dict[int, list[int]],
    split: Split,
) -> Iterator[tuple[str, Week]]:
    reach = 1 + int(settings.sessions.gap_minutes * 60_000 // DAY_MS)
    rules = settings.sessions, settings.filter, settings.feedback, settings.blend.neighbours
    # A task reads its listeners' events of all time. A power of two seldom changes a week's tables.
    least_parts = 2 ** (max(events.parts, 1).bit_length() - 1)
    for _, grouped in groupby(sorted(days), lambda day: (day - FIRST_MONDAY) // WEEK_DAYS):
        own = list(grouped)
        facts, span = [days[day].facts for day in own], range(own[0], own[-1] + 1)
        read = {d: days[d] for d in range(span.start - reach, span.stop + reach) if d in days}
        events_stop = span.stop + reach + 1  # an event may come during a play
        theirs = sorted({key for day in read for key in machines.get(day, ())})
        own_split = until(split, span.stop * DAY_MS, read)
        shape = cache_key(
            WEEK_LAYOUT,
            rules,
            own,
            {day: table.cache_key for day, table in read.items()},
            {day: digest for day, digest in events.digests.items() if day < events_stop},
            theirs,
            own_split,
        )
        files = [address for table in read.values() for address in day_files(table)]
        periods = periods_of(own_split, max(day.newest for day in facts))
        parts = max(-(-sum(day.plays for day in facts) // PLAYS_PER_TASK), least_parts)
        for part in range(parts):
            week = Week(span, files, events_stop * DAY_MS, theirs, own_split, periods, part, parts)
            yield cache_key(shape, part, parts), week
