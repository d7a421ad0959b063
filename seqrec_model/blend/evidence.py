"""Evidence for a next track from its neighbours' counts, and from the listener's own history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec_model.blend.names import FromHabits as Habit
from seqrec_model.blend.names import FromHistory as Past
from seqrec_model.blend.names import FromNeighbours as Near
from seqrec_model.data.feedback import is_positive
from seqrec_model.data.neighbours import (
    AHEAD,
    COUNT_OF,
    NEAR,
    NEAR_LATELY,
    NEXT,
    NEXT_LATELY,
    PREVIOUS,
)
from seqrec_model.runtime.arrays import Array, compiled, grouping, run_starts

LOOK_BACK = 12
"""The session's newest plays, whose neighbours are gathered."""
COUNT_FEATURES, HISTORY_FEATURES, HABIT_FEATURES = len(Near), len(Past), len(Habit)
_COUNTED = int(Habit.recency)
"""The habits before this one are counts."""
FAINT = 1e-5
_PLAY_FADE = float(np.exp(-1 / 300))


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
    positive: Array
    """Per play."""
    artists: Array
    """The artists of `tracks`, sorted and distinct, and in `likings` a feature for each."""
    likings: Array
    disliked: Array
    """The tracks whose dislike stands, oldest first. They are never recommended."""

    @classmethod
    def of(
        cls, played: Array, feedback: Array, days: Array, disliked: Array, artists: Array
    ) -> Self:
        """The first three are per play, with its age in `days`. `artists` is the catalogue's."""
        in_order, order = grouping(played)
        starts, plays = run_starts(in_order), np.empty(len(played), np.int32)
        plays[order] = np.cumsum(starts) - 1
        tracks, positive = in_order[starts].astype(np.int32), is_positive(feedback)
        lately = np.exp(days.astype(np.float32) / -21)
        habits, heard, likings = _habits(
            plays, positive, lately, days, *grouping(artists[tracks] + 1)
        )
        fondness = habits[:, Habit.positive_lately] + 0.5 * habits[:, Habit.positive_of_newest]
        favourites = tracks[np.argsort(-fondness, kind="stable")]
        return cls(
            tracks, plays, 0.1 + lately, habits, favourites, positive, heard, likings, disliked
        )


_NONE, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)
NO_HISTORY = History(
    _NONE,
    _NONE,
    _NO_VALUES,
    np.empty((0, HABIT_FEATURES), np.float32),
    _NONE,
    np.empty(0, bool),
    _NONE,
    _NO_VALUES,
    _NONE,
)


@compiled
def _habits(
    plays: Array, positive: Array, lately: Array, days: Array, artists: Array, by_artist: Array
) -> tuple[Array, Array, Array]:
    """`artists` are sorted, with 0 for none, and `by_artist` has the track that each is of.

    Also return the distinct artists, and the listener's liking for each.
    """
    habits, newness = np.zeros((len(artists), HABIT_FEATURES), np.float32), 4.0
    for play in range(len(plays) - 1, -1, -1):
        own = habits[plays[play]]
        if not own[Habit.last_sign]:
            own[Habit.recency] = 1 / np.log(days[play] + 3)
            own[Habit.last_sign] = 1.0 if positive[play] else -1.0
        if positive[play]:
            own[Habit.positive] += 1
            own[Habit.positive_lately] += lately[play]
            own[Habit.positive_of_newest] += newness
        else:
            own[Habit.negative] += 1
            own[Habit.negative_lately] += lately[play]
        newness *= _PLAY_FADE
    distinct, likings = np.empty(len(artists), np.int32), np.empty(len(artists), np.float32)
    start, found, of_late, ever = 0, 0, 0.0, 0.0
    for end, track in enumerate(by_artist, 1):
        of_late += habits[track, Habit.positive_lately]
        ever += habits[track, Habit.positive]
        if end == len(artists) or artists[end] != artists[start]:
            if artists[start]:
                for place in range(start, end):
                    habits[by_artist[place], Habit.artist_lately] = np.log(1 + of_late)
                distinct[found], likings[found] = (
                    artists[start] - 1,
                    np.log(1 + of_late + 0.1 * ever),
                )
                found += 1
            start, of_late, ever = end, 0.0, 0.0
    for own in habits:
        for column in range(_COUNTED):
            if own[column]:
                own[column] = np.log(1 + np.float64(own[column]))
    return habits, distinct[:found], likings[:found]


@compiled
def slot_of(table: Array, track: int) -> int:
    """Find where a track is in an open-addressed table of (track + 1, row), or would go."""
    last = len(table) - 1  # all ones
    slot = (track * 2654435761 >> 8) & last
    while table[slot, 0] != 0 and table[slot, 0] != track + 1:
        slot = (slot + 1) & last
    return int(slot)


@compiled
def from_counts(
    tracks: Array, offsets: Array, neighbours: Array, counts: Array, plays: Array
) -> tuple[Array, Array, Array, Array]:
    """Gather the neighbours of the session's last plays.

    Return them, their evidence, the table that finds a track's row, and for each of those plays
    (newest first) how usual it was for the next one to follow it.
    """
    recent, room = min(len(tracks), LOOK_BACK), 0
    for back in range(recent):
        room += offsets[tracks[-1 - back] + 1] - offsets[tracks[-1 - back]]
    slots = 2
    while slots < 2 * room:
        slots *= 2
    table, found = np.zeros((slots, 2), np.int32), np.empty(room, np.int32)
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
            row[Near.all_near] += slow * near * rate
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
    fade, floor = np.float32(0.93), np.float32(1e-6)  # the floor keeps slow subnormals away
    # How much of the session was played shortly before, and shortly after, each play.
    before, after = np.zeros(len(plays) + 1, np.float32), np.zeros(len(plays) + 1, np.float32)
    for play in range(len(plays)):
        before[play + 1] = fade * before[play] + weight[plays[play]] + floor
        mirror = len(plays) - 1 - play
        after[mirror] = fade * after[mirror + 1] + weight[plays[mirror]] + floor
    for play in range(len(plays)):
        around = (before[play] + after[play + 1]) * np.float32(0.1)
        row = evidence[plays[play]]
        row[Past.around] += lately[play] * around
        if around < FAINT:  # most of a long history
            continue
        if play > 0 and plays[play - 1] == recent[0]:
            row[Past.after_last] += lately[play] / 4
            if play > 1 and plays[play - 2] == recent[1]:
                row[Past.after_last_two] += lately[play] / 4
            row[Past.after_last_in_context] = max(
                row[Past.after_last_in_context], lately[play] * around
            )
        if play > 1 and (plays[play - 2] == recent[0] or plays[play - 2] == recent[1]):
            row[Past.two_after_recent] += lately[play] / 4
        row[Past.around_squared] += lately[play] * around * around
        row[Past.preceded] += lately[play] * before[play] * before[play] / 25
        row[Past.most_around] = max(row[Past.most_around], around)
    return evidence
