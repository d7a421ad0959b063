"""Evidence for a next track from its neighbours' counts, and from the listener's own history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec_model.blend.names import FromHabits as Habit
from seqrec_model.blend.names import FromHistory as Past
from seqrec_model.blend.names import FromNeighbours as Near
from seqrec_model.data.feedback import Feedback, is_positive
from seqrec_model.data.neighbours import (
    AHEAD,
    COUNT_OF,
    NEAR,
    NEAR_LATELY,
    NEXT,
    NEXT_LATELY,
    PREVIOUS,
)
from seqrec_model.runtime.arrays import Array, compiled, grouping

LOOK_BACK = 12
"""The session's newest plays, whose neighbours are gathered."""
COUNT_FEATURES, HISTORY_FEATURES, HABIT_FEATURES = len(Near), len(Past), len(Habit)
_COUNTED = int(Habit.recency)
"""The habits before this one are counts."""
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
        fondness = habits[:, Habit.positive_lately] + 0.5 * habits[:, Habit.positive_of_newest]
        favourites = tracks[np.argsort(-fondness, kind="stable")]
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
    totals, habits = (
        np.zeros((len(last), _COUNTED)),
        np.zeros((len(last), HABIT_FEATURES), np.float32),
    )
    for play, track in enumerate(plays):
        if positive[play]:
            totals[track, Habit.positive] += 1
            totals[track, Habit.positive_lately] += lately[play]
            totals[track, Habit.positive_of_newest] += 4 * np.exp((play + 1 - len(plays)) / 300)
        else:
            totals[track, Habit.negative] += 1
            totals[track, Habit.negative_lately] += lately[play]
    for track, play in enumerate(last):
        for column in range(_COUNTED):
            habits[track, column] = np.log1p(totals[track, column])
        habits[track, Habit.recency] = 1 / np.log(days[play] + 3)
        habits[track, Habit.last_sign] = 1.0 if positive[play] else -1.0
    start, liking = 0, 0.0
    for end, track in enumerate(by_artist, 1):
        liking += totals[track, Habit.positive_lately]
        if end == len(artists) or artists[end] != artists[start]:
            for place in range(start, end):
                habits[by_artist[place], Habit.artist_lately] = (
                    np.log1p(liking) if artists[start] else 0.0
                )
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
                row[Near.next], row[Near.next_count] = nexts * rate, nexts / 100
                row[Near.ahead] = ahead * rate
                row[Near.next_lately] = COUNT_OF[count[NEXT_LATELY]] * late_rate
                row[Near.previous] = COUNT_OF[count[PREVIOUS]] * rate
                row[Near.near], row[Near.near_lately] = near * rate, near_lately
            else:
                row[Near.earlier_ahead] += fast * ahead * rate
                row[Near.earlier_next] += fast * nexts * rate
                row[Near.earlier_previous] += fast * COUNT_OF[count[PREVIOUS]] * rate
                if track == tracks[-back]:
                    followed[back - 1, 0], followed[back - 1, 1] = nexts * rate, near * rate
            row[Near.recent_near] += fast * near * rate
            row[Near.near_positive if positive[-1 - back] else Near.near_negative] += (
                slow * near * rate
            )
            row[Near.all_near_lately] += slow * near_lately
            row[Near.near_cosine] += slow * near * rarity / np.sqrt(plays[track, 0] + 1)
            row[Near.sources] += slow / 50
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
            row[Past.after_last] += lately[play] / 4
            if play > 1 and plays[play - 2] == recent[1]:
                row[Past.after_last_two] += lately[play] / 4
            row[Past.after_last_in_context] = max(
                row[Past.after_last_in_context], lately[play] * around
            )
        if play > 1 and (plays[play - 2] == recent[0] or plays[play - 2] == recent[1]):
            row[Past.two_after_recent] += lately[play] / 4
        row[Past.around] += lately[play] * around
        row[Past.around_squared] += lately[play] * around * around
        row[Past.preceded] += lately[play] * before[play] * before[play] / 25
        row[Past.most_around] = max(row[Past.most_around], around)
    return evidence
