"""Check the night's data against the champion's, before anything is trained on it.

A bad day is left out. Only while it is the newest is it trained on, and then the gate refuses the
model: that raises the alarm, and leaves a version that a person can look at and accept.
"""

import logging
from datetime import timedelta
from functools import cache

from seqrec_jobs.gate.calendar import early_end, quiet_day, too_few
from seqrec_jobs.gate.changes import ChangesSince, Days, is_later, listening_end
from seqrec_jobs.gate.days import DayCheck
from seqrec_jobs.gate.window import REMEDY, Changes, DayChange, shrinkage
from seqrec_jobs.reading.tracks import read_tracks
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.storage.days import day_number, day_of, time_of
from seqrec_jobs.storage.facts import FileFacts
from seqrec_jobs.storage.pieces import read_some_listeners
from seqrec_jobs.storage.records import DataCheck, IngestRecord
from seqrec_jobs.storage.runs import Run
from seqrec_model.data.vocabulary import keys_of
from seqrec_model.runtime.arrays import Array

log = logging.getLogger("seqrec")
TRUSTED_NEW_SHARE = 0.1
"""A day that the champion learnt from is checked again once more of it than this is new."""


def check_data(run: Run, registry: Registry, days: Days, since: ChangesSince) -> DataCheck:
    champion, behind = registry.incumbent(), []
    if champion and is_later(run, champion):  # a past date is held against the champion of then
        behind = _behind(run, champion)
        champion = registry.champion_before(run.as_of)
    check = _against(run, registry, champion, days, since) if champion else _first(run, days)
    check = check.model_copy(update={"differences": behind + check.differences})
    for finding in (*check.faults, *check.differences):
        log.warning("Data check: %s.", finding)
    for note in check.left_out_notes():
        log.warning("%s", note)
    return check


def _behind(run: Run, champion: Version) -> list[str]:
    """An early date is no fault, unless it is early because the newest logs are missing."""
    if run.began() < champion.created:  # it read the input first, and was overtaken
        return []
    newest = time_of(run.record(IngestRecord).newest or 0).date()
    last = listening_end(run.store, champion) - timedelta(days=1)
    cause = f"the input ends on {newest}, but the champion has learnt up to {last}. {REMEDY}"
    return [cause] if newest < last else []


def _first(run: Run, days: Days) -> DataCheck:
    """Any model is better than none, so this only warns."""
    for day, fault in _bad_days(run, days, set(days) - {max(days)}).items():
        log.warning("%s is unusual: %s. Check it with `seqrec preview`.", day_of(day), fault)
    return DataCheck()


def _against(
    run: Run, registry: Registry, champion: Version, days: Days, since: ChangesSince
) -> DataCheck:
    newest = max(days)
    changes = since(champion.dataset) or _assumed_changes(champion, days)
    shrunken = shrinkage(changes, days, run.settings.promote)
    trusted = {d for d, c in changes.items() if c.now and c.new <= TRUSTED_NEW_SHARE * c.now}
    # Other input cannot be held against the champion's, but its newest day can against the rest.
    bad = _bad_days(run, days, set(days) - {newest} if shrunken else trusted)
    faults = []
    if newest in bad:
        faults.append(
            f"{day_of(newest)} is unusual: {bad.pop(newest)}. Mend its logs and run again; until "
            "then, later nights leave that day out"
        )

    plays = {day: table.facts.plays for day, table in days.items()}
    new = sum(changes[d].new if d in changes else plays[d] for d in days if d not in bad)
    advances = run.as_of > champion.as_of
    differences = [shrunken]
    if advances:
        quiet = quiet_day(plays, day_number(champion.as_of))
        thin = too_few(new, quiet, run.settings.promote.max_volume_ratio)
        differences.append(early_end(plays, run.days.stop) or thin)
        faults += _rejections(run, registry, newest)
    elif changes and changes[max(changes)].mostly_gone and not shrunken:
        differences.append(f"most plays of {day_of(max(changes))} have left the input. {REMEDY}")
    return DataCheck(
        faults=faults,
        differences=list(filter(None, differences)),
        left_out={day_of(day): fault for day, fault in bad.items()},
        nothing_new=advances and not new,
    )


def _assumed_changes(champion: Version, days: Days) -> Changes:
    """Without the champion's tables, take it that the days it learnt from are as they were."""
    return {
        day: DayChange(table.facts.plays, table.facts.plays)
        for day, table in days.items()
        if day_of(day) < champion.as_of and day_of(day) not in champion.left_out
    }


def _bad_days(run: Run, days: Days, trusted: set[int]) -> dict[int, str]:
    accepted = {day_number(day) for day in run.settings.promote.accepted()}
    doubted = set(days) - trusted - accepted
    if not doubted or len(days) == 1:
        return {}
    settings = run.settings

    @cache
    def listed() -> Array:
        return keys_of(read_tracks(settings.input.tracks, settings.input)["track_id"].to_pylist())

    check = DayCheck(
        settings,
        lambda day: read_some_listeners(days[day]),
        listed if settings.input.tracks else None,
    )
    return check.bad_days(trusted, doubted)


def _rejections(run: Run, registry: Registry, newest: int) -> list[str]:
    """Compare the files that hold the newest day with the others, or else with last night's."""
    source, counts = run.record(IngestRecord), {True: [0, 0], False: [0, 0]}
    for key in source.cache_keys:
        facts = run.store.get(FileFacts, key).facts
        for rows, last_day in facts.members:
            counts[last_day >= newest][1] += rows
        if not facts.members and facts.source not in source.excused:
            tally = counts[newest in facts.days or (bool(facts.rejected) and not facts.days)]
            tally[0] += sum(facts.rejected.values())
            tally[1] += facts.rows
    (rejected, rows), (rejected_before, rows_before) = counts[True], counts[False]
    if not rejected:
        return []
    earlier = (v for v in registry.versions() if v.as_of < run.as_of)
    usual = rejected_before / rows_before if rows_before else next(earlier).rejected_share
    if rejected / rows <= usual + run.settings.promote.max_rejected_rise:
        return []
    return [
        f"{rejected / rows:.1%} of the newest files' rows were rejected, against a usual "
        f"{usual:.1%}. `seqrec preview` shows why; mend them and run again"
    ]
