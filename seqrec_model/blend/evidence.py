"""Evidence for a next track from its neighbours' counts, and from the listener's own history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec_model.arrays import Array, compiled, grouping
from seqrec_model.blend.neighbours import (
    AHEAD,
    COUNT_OF,
    NEAR,
    NEAR_LATELY,
    NEXT,
    NEXT_LATELY,
    PREVIOUS,
)
from seqrec_model.feedback import Feedback, is_positive

LOOK_BACK = 12
"""The session's newest plays, whose neighbours are gathered."""
COUNT_FEATURES, HISTORY_FEATURES, HABIT_FEATURES = 16, 8, 8
SLOTS = 32_768
"""Twice the most neighbours that LOOK_BACK plays can have."""


@dataclass(frozen=True, eq=False)
class History:
    """A listener's profile, worked into arrays once for all of their requests."""

    tracks: Array
    """The distinct tracks, sorted."""
    plays: Array
    """Oldest first, as places in `tracks`."""
    lately: Array
    """Per play: 1 for a new one, fading with age."""
    habits: Array
    """[tracks, HABIT_FEATURES]"""
    favourites: Array
    """The tracks, those most listened to of late first."""
    deleted: Array
    """The tracks whose last play was a delete. They are never recommended."""

    @classmethod
    def of(cls, tracks: Array, artists: Array, plays: Array, feedback: Array, days: Array) -> Self:
        """`artists` are those of `tracks`; `feedback` and the age in `days` are per play."""
        lately, last = np.exp(-days / 21), np.zeros(len(tracks), np.int64)
        last[plays] = np.arange(len(plays))
        habits = _habits(plays, is_positive(feedback), lately, days, last, *grouping(artists + 1))
        favourites = tracks[np.argsort(-(habits[:, 2] + 0.5 * habits[:, 4]), kind="stable")]
        deleted = tracks[feedback[last] == Feedback.DELETE.value]
        return cls(tracks, plays, (0.1 + lately).astype(np.float32), habits, favourites, deleted)


_NONE = np.empty(0, np.int32)
NO_HISTORY = History(
    _NONE,
    np.empty(0, np.int64),
    np.empty(0, np.float32),
    np.empty((0, HABIT_FEATURES), np.float32),
    _NONE,
    _NONE,
)


@compiled
def _habits(
    plays: Array,
    positive: Array,
    lately: Array,
    days: Array,
    last: Array,
    artists: Array,
    by_artist: Array,
) -> Array:
    """`artists` are sorted, with 0 for none, and `by_artist` has the track that each is of."""
    totals, habits = np.zeros((len(last), 5)), np.zeros((len(last), HABIT_FEATURES), np.float32)
    for play, track in enumerate(plays):
        kind = 0 if positive[play] else 1
        totals[track, kind] += 1
        totals[track, 2 + kind] += lately[play]
        totals[track, 4] += 4 * positive[play] * np.exp((play + 1 - len(plays)) / 300)
    for track, play in enumerate(last):
        for column in range(5):
            habits[track, column] = np.log1p(totals[track, column])
        habits[track, 5] = 1 / np.log(days[play] + 3)
        habits[track, 6] = 1.0 if positive[play] else -1.0
    start, liking = 0, 0.0
    for end, track in enumerate(by_artist, 1):
        liking += totals[track, 2]
        if end == len(artists) or artists[end] != artists[start]:
            for place in range(start, end):
                habits[by_artist[place], 7] = np.log1p(liking) if artists[start] else 0.0
            start, liking = end, 0.0
    return habits


@compiled
def slot_of(table: Array, track: int) -> int:
    """Find where a track is in an open-addressed table of (track + 1, row), or would go."""
    slot = (track * 2654435761 >> 8) & (SLOTS - 1)
    while table[slot, 0] != 0 and table[slot, 0] != track + 1:
        slot = (slot + 1) & (SLOTS - 1)
    return int(slot)


@compiled
def from_counts(
    tracks: Array, positive: Array, offsets: Array, neighbours: Array, counts: Array, plays: Array
) -> tuple[Array, Array, Array, Array]:
    """Gather the neighbours of the session's last plays.

    Return them, their evidence, the table that finds a track's row, and for each of those plays
    (newest first) how usual it was for the next one to follow it.
    """
    recent, room = min(len(tracks), LOOK_BACK), 0
    for back in range(recent):
        room += offsets[tracks[-1 - back] + 1] - offsets[tracks[-1 - back]]
    table, found = np.zeros((SLOTS, 2), np.int32), np.empty(room, np.int32)
    evidence, rows = np.zeros((room, COUNT_FEATURES), np.float32), 0
    followed = np.zeros((LOOK_BACK, 2), np.float32)
    for back in range(recent):
        source = tracks[-1 - back]
        rate, late_rate = 1 / (plays[source, 0] + 1), 1 / (plays[source, 1] + 0.5)
        fast, slow, rarity = 0.6**back, 0.9**back, np.sqrt(rate)
        for place in range(offsets[source], offsets[source + 1]):
            track, count = neighbours[place], counts[place]
            slot = slot_of(table, track)
            if table[slot, 0] == 0:
                table[slot, 0], table[slot, 1], found[rows] = track + 1, rows, track
                rows += 1
            row = evidence[table[slot, 1]]
            nexts, ahead, near = (
                COUNT_OF[count[NEXT]],
                COUNT_OF[count[AHEAD]],
                COUNT_OF[count[NEAR]],
            )
            near_lately = COUNT_OF[count[NEAR_LATELY]] * late_rate
            if back == 0:
                row[0], row[1], row[2] = nexts * rate, nexts / 100, ahead * rate
                row[3] = COUNT_OF[count[NEXT_LATELY]] * late_rate
                row[4], row[5], row[6] = COUNT_OF[count[PREVIOUS]] * rate, near * rate, near_lately
            else:
                row[7] += fast * ahead * rate
                row[8] += fast * nexts * rate
                row[9] += fast * COUNT_OF[count[PREVIOUS]] * rate
                if track == tracks[-back]:
                    followed[back - 1, 0], followed[back - 1, 1] = nexts * rate, near * rate
            row[10] += fast * near * rate
            row[11 if positive[-1 - back] else 12] += slow * near * rate
            row[13] += slow * near_lately
            row[14] += slow * near * rarity / np.sqrt(plays[track, 0] + 1)
            row[15] += slow / 50
    return found[:rows], evidence[:rows], table, followed


@compiled
def from_history(tracks: Array, known: Array, plays: Array, lately: Array) -> Array:
    """Find the stretches of a history that look like the session; credit the tracks in them."""
    evidence = np.zeros((len(known), HISTORY_FEATURES), np.float32)
    weight, recent = np.zeros(len(known), np.float32), np.full(3, -1)
    for back in range(min(len(tracks), 30)):
        place = np.searchsorted(known, tracks[-1 - back])
        if place < len(known) and known[place] == tracks[-1 - back]:
            weight[place] = max(weight[place], 0.85**back)
            if back < 3:
                recent[back] = place
    # How much of the session was played shortly before, and shortly after, each play.
    before, after = np.zeros(len(plays) + 1, np.float32), np.zeros(len(plays) + 1, np.float32)
    for play in range(len(plays)):
        before[play + 1] = 0.93 * before[play] + weight[plays[play]] + 1e-6
        mirror = len(plays) - 1 - play
        after[mirror] = 0.93 * after[mirror + 1] + weight[plays[mirror]] + 1e-6
    for play in range(len(plays)):
        row, around = evidence[plays[play]], (before[play] + after[play + 1]) / 10
        if play > 0 and plays[play - 1] == recent[0]:
            row[0] += lately[play] / 4
            if play > 1 and plays[play - 2] == recent[1]:
                row[1] += lately[play] / 4
            row[2] = max(row[2], lately[play] * around)
        if play > 1 and (plays[play - 2] == recent[0] or plays[play - 2] == recent[1]):
            row[3] += lately[play] / 4
        row[4] += lately[play] * around
        row[5] += lately[play] * around * around
        row[6] += lately[play] * before[play] * before[play] / 25
        row[7] = max(row[7], around)
    return evidence
