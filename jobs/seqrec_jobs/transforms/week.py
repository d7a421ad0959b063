"""Judge and count one week's plays: the part of `dataset` that later nights need not repeat."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqrec_jobs.config.settings import Settings
from seqrec_jobs.storage import files, schemas
from seqrec_jobs.storage.columns import Columns, part_name, take
from seqrec_jobs.storage.facts import REASONS, Split, WeekFacts
from seqrec_jobs.storage.pieces import read_listeners
from seqrec_jobs.storage.tables import Draft, Store, Table
from seqrec_jobs.storage.weeks import write_plays, write_tracks
from seqrec_jobs.transforms import sessions
from seqrec_jobs.transforms.events import Events
from seqrec_jobs.transforms.split import FRESH, OLDER, in_period, subsets
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import classify
from seqrec_model.data.neighbour_counts import MOST_PLAYS, count_neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.track_counts import count_plays
from seqrec_model.runtime.arrays import Array, coded, run_offsets

SESSIONS_PER_GROUP = 4096


@dataclass(frozen=True)
class Week:
    """One of `parts` ranges of listeners in a week, with all that its table depends on."""

    days: range
    files: list[str]
    """Of those days and of the ones beside them, into which sessions reach."""
    events_before_ms: int
    machines: list[int]
    split: Split
    periods: dict[str, int]
    part: int
    parts: int


def make_week(
    store: Store, settings: Settings, events: Events, given: tuple[Draft, Week]
) -> Table[WeekFacts]:
    draft, week = given
    plays, fates = _judged(settings, events, week)
    own = _within(week, plays["start"])
    write_plays(draft, plays, own)

    pieces = Sessions(run_offsets(plays["opens_piece"]), plays["track"], plays["feedback"])
    for name, subset in (("older", OLDER), ("fresh", FRESH)):
        chosen = (own & plays["kept"] & (plays["subset"] == subset))[pieces.offsets[:-1]]
        if chosen.any():
            table = pa.table(pieces.take(np.flatnonzero(chosen)).to_arrow(), schemas.SEQUENCES)
            address = draft.file(f"sequences/{name}/{part_name(week.part)}")
            files.write_parquet(address, table, row_group_size=SESSIONS_PER_GROUP)

    keys, plays["code"] = coded(plays["track"])
    for period, end_ms in week.periods.items():
        plays["age_days"] = ((end_ms - plays["start"]).clip(min=0) / DAY_MS).astype(np.float32)
        plays["counted"] = own & in_period(plays, period)
        counted = {name: plays[name] for name in ("code", "age_days", "feedback", "kept")}
        totals = count_plays(take(counted, plays["counted"]), len(keys))
        most_plays = max(MOST_PLAYS // week.parts, 16)
        near = count_neighbours(plays, len(keys), settings.blend.neighbours, most_plays)
        write_tracks(draft, period, keys, totals, near)
    facts = WeekFacts(periods=week.periods, part=week.part, parts=week.parts, fates=fates)
    return store.commit(draft, facts)


def _judged(settings: Settings, events: Events, week: Week) -> tuple[Columns, list[int]]:
    """Return whole sessions with their feedback, without machines, and the count of each fate."""
    rules, gap_ms = settings.filter, settings.sessions.gap_minutes * 60_000
    plays = sessions.stitch([read_listeners(f, week.part, week.parts) for f in week.files], gap_ms)
    flags = plays["flags"]
    if (said := events.of(week.part, week.parts)) is not None:
        flags = sessions.apply_events(plays, take(said, said["start"] < week.events_before_ms))
    machines = np.isin(plays["user"], week.machines)
    pieces = sessions.cut(plays["opens"], rules.max_plays)
    judged = pieces if rules.long_sessions == "split" else plays["opens"]
    reasons = sessions.drop_reasons(plays, judged, machines, rules)
    fates = np.bincount(reasons[_within(week, plays["start"][judged])], minlength=len(REASONS))
    plays |= {
        "feedback": classify(plays["ms"], flags, settings.feedback.listen_seconds),
        "subset": subsets(week.split, plays),
        "opens_piece": pieces,
        "kept": np.repeat(reasons == sessions.KEPT, np.diff(run_offsets(judged))),
    }
    return take(plays, ~machines) if week.machines else plays, fates.tolist()


def _within(week: Week, starts: Array) -> Array:
    inside: Array = (starts >= week.days.start * DAY_MS) & (starts < week.days.stop * DAY_MS)
    return inside
