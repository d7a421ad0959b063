"""Is the night's data like that of the nights before?"""

from statistics import median

from seqrec_jobs.runs import Run, day_of
from seqrec_jobs.training.registry import Version

EARLIER_DAYS, LEAST_DAYS = 14, 3


def data_problems(run: Run, champion: Version | None) -> list[str]:
    """Describe what is wildly off. With too few earlier days to compare with, nothing is."""
    limits, last = run.settings.promote, run.days[-1]
    keys = {int(day): key for day, key in run.record("sessionize")["days"].items()}
    days = {
        day: run.store.get("sessionize", key).facts
        for day, key in keys.items()
        if day >= last - EARLIER_DAYS
    }
    tonight, problems = days.pop(last, {"plays": 0}), []
    if len(days) >= LEAST_DAYS:
        usual = median(day["plays"] for day in days.values())
        if (
            not usual / limits.max_volume_ratio
            <= tonight["plays"]
            <= usual * limits.max_volume_ratio
        ):
            problems.append(
                f"{day_of(last)} has {tonight['plays']:,} plays, against a usual {usual:,.0f}"
            )
        if tonight["plays"]:
            share = tonight["negative"] / tonight["plays"]
            usual = median(day["negative"] / day["plays"] for day in days.values())
            vanished = share == 0 and usual * tonight["plays"] > 50  # as when a column is lost
            if vanished or abs(share - usual) > limits.max_share_change:
                problems.append(
                    f"{share:.0%} of its plays are negative, against a usual {usual:.0%}"
                )
    return problems + _rejections(run, champion)


def _rejections(run: Run, champion: Version | None) -> list[str]:
    """Compare the files that hold the last day with the others, or else with the champion's."""
    counts = {True: [0, 0], False: [0, 0]}
    for key in run.record("ingest")["keys"]:
        facts = run.store.get("ingest", key).facts
        unreadable_and_new = not facts["days"] and facts["read_on"] >= str(run.as_of)
        tally = counts[unreadable_and_new or str(run.days[-1]) in facts["days"]]
        tally[0] += sum(facts["rejected"].values())
        tally[1] += facts["rows"]
    (rejected, rows), (rejected_before, rows_before) = counts[True], counts[False]
    if not rows or not (rows_before or champion):
        return []
    usual = (
        float(champion.tags["rejected_share"])
        if champion and not rows_before
        else rejected_before / rows_before
    )
    if rejected / rows <= usual + run.settings.promote.max_rejected_rise:
        return []
    return [
        f"{rejected / rows:.1%} of the newest files' rows were rejected, "
        f"against a usual {usual:.1%}"
    ]
