"""The rules that turn plays into sessions, as pure functions on columns."""

import numpy as np

from seqrec_jobs.config.settings import FilterSettings
from seqrec_jobs.storage.columns import Columns, concatenate, take
from seqrec_jobs.storage.facts import REASONS
from seqrec_model.data.counts import DAY_MS
from seqrec_model.data.feedback import NO_DURATION, Flag
from seqrec_model.runtime.arrays import (
    Array,
    among,
    coded,
    grouping,
    run_offsets,
    run_starts,
    spans,
)

KEPT = REASONS.index("kept")


def sessionize(plays: Columns, gap_ms: float, *, by_end: bool = False) -> Columns:
    """Order plays by listener and time, merge duplicates, and mark in `opens` where sessions start.

    Plays that start together keep the order in which they were given. `by_end` orders by the end
    instead, for a source that rounds its end times, from which starts come out shuffled.
    """
    times = plays["start"] + plays["ms"].clip(min=0) if by_end else plays["start"]
    order = np.argsort(times, kind="stable")  # logs come nearly in this order, which is quick
    order = order[grouping(coded(plays["user"])[1][order])[1]]
    plays = _merge_duplicates(take(plays, order), times[order])
    opens = np.ones(len(plays["user"]), bool)
    opens[1:] = _breaks(take(plays, slice(None, -1)), take(plays, slice(1, None)), gap_ms)
    return plays | {"opens": opens}


def stitch(days: list[Columns], gap_ms: float) -> Columns:
    """Join days that were sessionized apart, given in order, as if sessionized together."""
    plays = concatenate(days)
    plays, seams = by_listener(plays, plays["start"] // DAY_MS)
    plays["opens"][seams] = _breaks(take(plays, seams - 1), take(plays, seams), gap_ms)
    return plays


def by_listener(plays: Columns, *apart: Array) -> tuple[Columns, Array]:
    """Stably sort plays that come in long runs of one listener. Also return where runs now meet.

    A change in any of the columns `apart` ends a run too.
    """
    runs = run_offsets(run_starts(plays["user"], *apart))
    order = np.argsort(plays["user"][runs[:-1]], kind="stable")
    lengths = np.diff(runs)[order]
    return take(plays, spans(runs[order], lengths)), np.cumsum(lengths)[:-1]


def _breaks(before: Columns, after: Columns, gap_ms: float) -> Array:
    silence = after["start"] - before["start"] - before["ms"].clip(min=0)
    breaks: Array = (after["user"] != before["user"]) | (silence > gap_ms)
    return breaks


def _merge_duplicates(plays: Columns, times: Array) -> Columns:
    """Keep the first of the rows that are the same play, with the flags of them all."""
    moments = run_starts(plays["user"], times)
    tied = np.flatnonzero(~(moments & np.append(moments[1:], True)))
    if not len(tied):
        return plays
    identity = plays["ms"][tied], plays["track"][tied], np.cumsum(moments)[tied]
    order = np.lexsort(identity)
    tied, firsts = tied[order], run_starts(*(column[order] for column in identity))
    flags = np.bitwise_or.reduceat(plays["flags"][tied], np.flatnonzero(firsts))
    plays["flags"][tied[firsts]] = flags
    return {name: np.delete(column, tied[~firsts]) for name, column in plays.items()}


def apply_events(plays: Columns, events: Columns) -> Array:
    """Return the plays' flags, with those that events had set by the time each play ended."""
    played, said = (given["track"] ^ given["user"] for given in (plays, events))
    rows = np.flatnonzero(among(played, said))
    events = take(events, among(said, played[rows]))
    flags, count = plays["flags"].copy(), len(events["user"])
    user, track = (np.append(events[name], plays[name][rows]) for name in ("user", "track"))
    # An event at the very end of a play belongs to the next one, which starts then.
    ends = plays["start"][rows] + (plays["ms"][rows] - 1).clip(min=0)
    order = np.lexsort((np.append(events["start"], ends), track, user))  # events first on a tie
    pair_starts, is_play = run_starts(user[order], track[order]), order >= count
    for flag in np.unique(events["flag"]):
        decides = ~is_play & (events["flag"][order.clip(max=count - 1)] == flag)
        latest = np.maximum.accumulate(np.where(decides | pair_starts, np.arange(len(order)), 0))
        is_set = decides[latest] & events["value"][order[latest].clip(max=count - 1)]
        flags[rows[order[is_set & is_play] - count]] |= flag
    return flags


def dislikes(plays: Columns, events: Columns | None, before_ms: int) -> Columns:
    """Return the `user` and `track` of each dislike that stood then, by listener and time.

    One stands until it is taken back, or the track is liked or downloaded. A play does not end it.
    """
    rows = np.flatnonzero(plays["flags"] & ~np.uint8(Flag.skipped) != 0)
    said = take({name: plays[name] for name in ("user", "track", "start")}, rows)
    said["dislike"] = plays["flags"][rows] & Flag.deleted.value != 0
    if events is not None:
        deletes = events["flag"] == Flag.deleted.value
        given = take(events | {"dislike": deletes & events["value"]}, deletes | events["value"])
        said = concatenate([said, given])
    said = take(said, said["start"] < before_ms)
    said = take(said, np.lexsort((said["dislike"], said["start"], said["track"], said["user"])))
    last = run_offsets(run_starts(said["user"], said["track"]))[1:] - 1
    said = take(said, last[said["dislike"][last]])
    order = np.lexsort((said["start"], said["user"]))
    return {name: said[name][order] for name in ("user", "track")}


def automated(plays: Columns, most_daily: int) -> Array:
    """Mark every play of the listeners who played more in one day than a person could."""
    days = run_offsets(run_starts(plays["user"], plays["start"] // DAY_MS))
    return np.isin(plays["user"], plays["user"][days[:-1][np.diff(days) > most_daily]])


def cut(opens: Array, most: int) -> Array:
    """Also open a session wherever that cuts a long one into equal pieces of at most `most`."""
    offsets = run_offsets(opens)
    lengths = np.diff(offsets)
    pieces = -(-lengths // most)
    session = np.repeat(np.arange(len(lengths)), pieces)
    piece = spans(np.zeros_like(pieces), pieces)
    marks = np.zeros_like(opens)
    marks[offsets[session] + piece * lengths[session] // pieces[session]] = True
    return marks


def drop_reasons(plays: Columns, opens: Array, machines: Array, rules: FilterSettings) -> Array:
    """Return, as a place in REASONS, the first rule that each session breaks, or KEPT."""
    offsets = run_offsets(opens)
    lengths, timed = np.diff(offsets), plays["ms"] != NO_DURATION
    flagged = plays["flags"] & Flag.skipped.value != 0
    skipped = np.where(timed, plays["ms"] <= rules.skip_seconds * 1000, flagged)
    broken = [
        lengths < rules.min_plays,  # probably a stray tap
        lengths > rules.max_plays,  # probably a player left running
        np.logical_and.reduceat(skipped, offsets[:-1]),
        machines[offsets[:-1]],
    ]
    return np.select(broken, range(KEPT), KEPT)
