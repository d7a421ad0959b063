"""A session's pool of candidates and their features, for fitting and for answering alike."""

from dataclasses import dataclass

import numpy as np

from seqrec_model.blend.evidence import (
    COUNT_FEATURES,
    HABIT_FEATURES,
    HISTORY_FEATURES,
    History,
    from_counts,
    from_history,
    slot_of,
)
from seqrec_model.blend.names import FEATURES, Columns, FromHistory, FromNeighbours, columns_of
from seqrec_model.blend.names import FromContext as Context
from seqrec_model.blend.names import FromSession as Own
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.data.feedback import is_positive
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.runtime.arrays import Array, compiled, run_starts

FROM_NETWORK, FROM_COUNTS, FROM_HISTORY, FAVOURITES, FROM_ARTIST, POPULAR = 60, 120, 100, 50, 20, 10
SESSION_PLAYS = 50
"""The session's newest plays, which features look at."""

NETWORK, TRACK = columns_of("network"), columns_of("track")
# Where the groups that kernels fill in start.
COUNTS, HISTORY, HABITS, SESSION, CONTEXT = (
    columns_of(group).start for group in ("neighbours", "history", "habits", "session", "context")
)
CONTEXT_FEATURES = len(Context)


@dataclass(frozen=True, eq=False)
class Pool:
    tracks: Array
    """Catalogue indices, sorted."""
    features: Array
    """[tracks, FEATURES]"""


def candidates(
    tracks: Array,
    feedback: Array,
    history: History,
    from_network: Array,
    catalogue: Catalogue,
    counts: Counts,
    neighbours: Neighbours,
) -> Pool:
    """Pool the candidates for a session of known tracks, with all features but the network's."""
    tracks, positive = tracks[-SESSION_PLAYS:], is_positive(feedback[-SESSION_PLAYS:])
    n = neighbours
    found, counted, table, followed = from_counts(
        tracks, positive, n.offsets, n.tracks, n.counts, n.plays
    )
    recalled = from_history(tracks, history.tracks, history.plays, history.lately)
    artist = catalogue.artists[tracks[-1]]
    start, end = counts.artist_offsets[artist : artist + 2] if artist >= 0 else (0, 0)
    sources = [
        from_network,
        tracks,
        _best(found, counted @ _COUNT_WEIGHTS, FROM_COUNTS),
        _best(history.tracks, recalled @ _HISTORY_WEIGHTS, FROM_HISTORY),
        history.favourites[:FAVOURITES],
        counts.artist_tracks[start : min(end, start + FROM_ARTIST)],
        counts.popular[:POPULAR],
    ]
    pool = np.sort(np.concatenate(sources))
    pool = pool[run_starts(pool)]
    features = np.zeros((len(pool), len(FEATURES)), np.float32)
    features[:, TRACK] = counts.features[pool]
    _look_up(features, pool, table, counted, history.tracks, recalled, history.habits)
    evidence = features[:, COUNTS:HABITS]
    evidence[:] = np.log1p(50 * evidence)
    _compare_with_session(features, pool, tracks, positive, catalogue.artists, catalogue.genres)
    features[:, CONTEXT : CONTEXT + CONTEXT_FEATURES] = _context(
        tracks, positive, followed, history.tracks, catalogue.artists, counts.plays
    )
    return Pool(pool, features)


def add_network_features(pool: Pool, known: Array, log_probs: Array, closeness: Array) -> None:
    """Fill in the columns of the candidates that the network knows.

    `closeness` [known, 2] is their embeddings' cosine to the last play's and to the session's.
    """
    behind = log_probs - log_probs.max()
    columns = [
        np.ones(len(known)),
        log_probs.clip(min=-20) + 20,
        np.exp(behind / 2),
        np.exp(log_probs / 4),
    ]
    pool.features[known, NETWORK] = np.column_stack([*columns, closeness])


def _weights(group: type[Columns], **weights: float) -> Array:
    vector = np.zeros(len(group), np.float32)
    vector[[group[name] for name in weights]] = list(weights.values())
    return vector


# How evidence adds up to a place in the pool.
_COUNT_WEIGHTS = _weights(
    FromNeighbours,
    next=3,
    ahead=1,
    next_lately=2,
    earlier_ahead=1,
    recent_near=1,
    near_positive=1,
    near_negative=0.5,
    all_near_lately=1,
    near_cosine=1,
)
_HISTORY_WEIGHTS = _weights(
    FromHistory,
    after_last=2,
    after_last_two=2,
    two_after_recent=1,
    around=0.3,
    around_squared=1,
    preceded=1,
    most_around=0.3,
)


def _best(tracks: Array, scores: Array, most: int) -> Array:
    return tracks if len(tracks) <= most else tracks[np.argpartition(scores, -most)[-most:]]


@compiled
def _look_up(
    features: Array,
    pool: Array,
    table: Array,
    counted: Array,
    known: Array,
    recalled: Array,
    habits: Array,
) -> None:
    for row, track in enumerate(pool):
        slot, place = slot_of(table, track), np.searchsorted(known, track)
        if table[slot, 0]:
            for column in range(COUNT_FEATURES):
                features[row, COUNTS + column] = counted[table[slot, 1], column]
        if place < len(known) and known[place] == track:
            for column in range(HISTORY_FEATURES):
                features[row, HISTORY + column] = recalled[place, column]
            for column in range(HABIT_FEATURES):
                features[row, HABITS + column] = habits[place, column]


@compiled
def _compare_with_session(
    features: Array, pool: Array, tracks: Array, positive: Array, artists: Array, genres: Array
) -> None:
    last, fade = len(tracks) - 1, 1.0
    for play in range(last, -1, -1):
        played, back, liked = tracks[play], last - play, positive[play]
        mine = features[np.searchsorted(pool, played), SESSION:]
        if mine[Own.played] == 0:  # its newest play
            mine[Own.played], mine[Own.is_last], mine[Own.was_negative] = 1, back == 0, not liked
            mine[Own.recency], mine[Own.plays_since] = 1 / (back + 1), np.log1p(back)
        else:
            mine[Own.repeats] += 1 / (1 + mine[Own.repeats])
        if play > 0 and tracks[play - 1] == tracks[last]:
            mine[Own.followed_last] += fade
        artist, genre = artists[played], genres[played]
        for row, track in enumerate(pool):
            if artist >= 0 and artists[track] == artist:
                features[
                    row, SESSION + (Own.artist_positive if liked else Own.artist_negative)
                ] += fade / 4
                if back < 2:
                    features[row, SESSION + Own.artist_of_last + back] = 1
            for level in range(2):
                if genre[level] >= 0 and genres[track, level] == genre[level]:
                    column = Own.genre_1_positive + level if liked else Own.genre_negative + 0
                    features[row, SESSION + column] += fade / 4
        fade *= 0.85


@compiled
def _context(
    tracks: Array, positive: Array, followed: Array, known: Array, artists: Array, plays: Array
) -> Array:
    """Describe the session itself: on an album or on shuffle, familiar or new, skipping or not."""
    context, fade, total = np.zeros(CONTEXT_FEATURES, np.float32), 1.0, 0.0
    for back in range(len(tracks)):
        play = len(tracks) - 1 - back
        track, place = tracks[play], np.searchsorted(known, tracks[play])
        context[Context.positive_share] += fade * positive[play]
        context[Context.familiar_share] += fade * (place < len(known) and known[place] == track)
        context[Context.repeat_share] += fade * (tracks[:play] == track).any()
        context[Context.same_artist_share] += fade * (
            play > 0 and 0 <= artists[track] == artists[tracks[play - 1]]
        )
        if back < len(followed):
            context[Context.usual_next] += fade * np.sqrt(followed[back, 0])
            context[Context.usual_near] += fade * np.sqrt(followed[back, 1])
        total += fade
        fade *= 0.8
    context /= total
    context[Context.last_usual_next] = np.sqrt(followed[0, 0])
    context[Context.last_positive] = positive[-1]
    context[Context.length] = np.log(len(tracks))
    context[Context.last_track_plays] = np.log1p(plays[tracks[-1]])
    context[Context.profile_tracks] = np.log1p(len(known))
    context[Context.on_repeat] = len(tracks) > 1 and tracks[-1] == tracks[-2]
    return context
