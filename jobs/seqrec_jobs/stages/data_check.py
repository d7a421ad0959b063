"""Is the night's data like that of the nights before?"""

from statistics import median

from seqrec_jobs.registry.client import Version
from seqrec_jobs.storage.days import day_number, day_of
from seqrec_jobs.storage.facts import (
    DayFacts,
    FileFacts,
)
from seqrec_jobs.storage.records import (
    IngestRecord,
    SessionizeRecord,
)
from seqrec_jobs.storage.runs import Run

EARLIER_DAYS, LEAST_DAYS = 14, 3


def data_problems(run: Run, champion: Version | None) -> list[str]:
    """Describe what is wildly off. With too few earlier days to compare with, nothing is.

    A day that failed last night is in tonight's model too, so each day since the champion is
    checked. Only the last can have too few plays: a thin day teaches nothing wrong.
    """
    limits, last = run.settings.promote, run.days[-1]
    keys = run.record(SessionizeRecord).days
    days = {
        day: run.store.get(DayFacts, key).facts
        for day, key in keys.items()
        if day >= last - EARLIER_DAYS
    }
    earlier, problems = [facts for day, facts in days.items() if day != last], []
    if len(earlier) < LEAST_DAYS:
        return _rejections(run, champion)
    usual_plays = median(facts.plays for facts in earlier)
    usual_share = median(facts.negative / facts.plays for facts in earlier)
    first = min(day_number(champion.as_of), last) if champion else last
    for day in range(first, last + 1):
        plays = days[day].plays if day in days else 0
        thin = plays < usual_plays / limits.max_volume_ratio
        if plays > usual_plays * limits.max_volume_ratio or (thin and day == last):
            problems.append(
                f"{day_of(day)} has {plays:,} plays, against a usual {usual_plays:,.0f}"
            )
        if not thin:
            share = days[day].negative / plays
            vanished = share == 0 and usual_share * plays > 50  # as when a column is lost
            if vanished or abs(share - usual_share) > limits.max_share_change:
                problems.append(
                    f"{share:.0%} of the plays of {day_of(day)} are negative, "
                    f"against a usual {usual_share:.0%}"
                )
    return problems + _rejections(run, champion)


def _rejections(run: Run, champion: Version | None) -> list[str]:
    """Compare the files that hold the last day with the others, or else with the champion's."""
    counts = {True: [0, 0], False: [0, 0]}
    for key in run.record(IngestRecord).cache_keys:
        facts = run.store.get(FileFacts, key).facts
        unreadable_and_new = not facts.days and facts.read_on >= run.as_of
        tally = counts[unreadable_and_new or run.days[-1] in facts.days]
        tally[0] += sum(facts.rejected.values())
        tally[1] += facts.rows
    (rejected, rows), (rejected_before, rows_before) = counts[True], counts[False]
    if not rows or not (rows_before or champion):
        return []
    usual = (
        champion.rejected_share if champion and not rows_before else rejected_before / rows_before
    )
    if rejected / rows <= usual + run.settings.promote.max_rejected_rise:
        return []
    return [
        f"{rejected / rows:.1%} of the newest files' rows were rejected, "
        f"against a usual {usual:.1%}"
    ]
