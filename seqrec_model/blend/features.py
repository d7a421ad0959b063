"""A session's pool of candidates and their features, for fitting and for answering alike."""

from dataclasses import dataclass

import numpy as np

from seqrec_model.arrays import Array, compiled, run_starts
from seqrec_model.blend.counts import Counts
from seqrec_model.blend.evidence import (
    COUNT_FEATURES,
    HABIT_FEATURES,
    HISTORY_FEATURES,
    History,
    from_counts,
    from_history,
    slot_of,
)
from seqrec_model.blend.neighbours import Neighbours
from seqrec_model.catalogue import Catalogue
from seqrec_model.feedback import is_positive

FROM_NETWORK, FROM_COUNTS, FROM_HISTORY, FAVOURITES, FROM_ARTIST, POPULAR = 60, 120, 100, 50, 20, 10
SESSION_PLAYS = 50
"""The session's newest plays, which features look at."""

# Where each group of features starts. A stored ranker depends on this layout.
NETWORK = slice(0, 6)
TRACK = 6
COUNTS = TRACK + 8
HISTORY = COUNTS + COUNT_FEATURES
HABITS = HISTORY + HISTORY_FEATURES
SESSION = HABITS + HABIT_FEATURES
CONTEXT = SESSION + 14
FEATURES = CONTEXT + 12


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
    features = np.zeros((len(pool), FEATURES), np.float32)
    features[:, TRACK:COUNTS] = counts.features[pool]
    _look_up(features, pool, table, counted, history.tracks, recalled, history.habits)
    evidence = features[:, COUNTS:HABITS]
    evidence[:] = np.log1p(50 * evidence)
    _compare_with_session(features, pool, tracks, positive, catalogue.artists, catalogue.genres)
    features[:, CONTEXT:] = _context(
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


_COUNT_WEIGHTS = np.array([3, 0, 1, 2, 0, 0, 0, 1, 0, 0, 1, 1, 0.5, 1, 1, 0], np.float32)
_HISTORY_WEIGHTS = np.array([2, 2, 0, 1, 0.3, 1, 1, 0.3], np.float32)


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
        if mine[0] == 0:  # its newest play
            mine[0], mine[1], mine[2], mine[3] = 1, 1 / (back + 1), np.log1p(back), not liked
            mine[4] = back == 0
        else:
            mine[5] += 1 / (1 + mine[5])
        if play > 0 and tracks[play - 1] == tracks[last]:
            mine[6] += fade
        artist, genre = artists[played], genres[played]
        for row, track in enumerate(pool):
            if artist >= 0 and artists[track] == artist:
                features[row, SESSION + (7 if liked else 8)] += fade / 4
                if back < 2:
                    features[row, SESSION + 9 + back] = 1
            for level in range(2):
                if genre[level] >= 0 and genres[track, level] == genre[level]:
                    features[row, SESSION + (11 + level if liked else 13)] += fade / 4
        fade *= 0.85


@compiled
def _context(
    tracks: Array, positive: Array, followed: Array, known: Array, artists: Array, plays: Array
) -> Array:
    """Describe the session itself: on an album or on shuffle, familiar or new, skipping or not."""
    context, fade, total = np.zeros(FEATURES - CONTEXT, np.float32), 1.0, 0.0
    for back in range(len(tracks)):
        play = len(tracks) - 1 - back
        track, place = tracks[play], np.searchsorted(known, tracks[play])
        context[0] += fade * positive[play]
        context[1] += fade * (place < len(known) and known[place] == track)
        context[2] += fade * (tracks[:play] == track).any()
        context[3] += fade * (play > 0 and 0 <= artists[track] == artists[tracks[play - 1]])
        if back < len(followed):
            context[4] += fade * np.sqrt(followed[back, 0])
            context[5] += fade * np.sqrt(followed[back, 1])
        total += fade
        fade *= 0.8
    context /= total
    context[6], context[7] = np.sqrt(followed[0, 0]), positive[-1]
    context[8], context[9] = np.log(len(tracks)), np.log1p(plays[tracks[-1]])
    context[10], context[11] = np.log1p(len(known)), len(tracks) > 1 and tracks[-1] == tracks[-2]
    return context
