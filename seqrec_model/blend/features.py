"""The candidates' features, for fitting and for answering alike. `names` lists them."""

import numpy as np

from seqrec_model.blend.candidates import Candidates
from seqrec_model.blend.evidence import LOOK_BACK, History, slot_of
from seqrec_model.blend.names import FEATURES, columns_of
from seqrec_model.blend.names import FromCatalogue as Listed
from seqrec_model.blend.names import FromContext as Context
from seqrec_model.blend.names import FromNetwork as Net
from seqrec_model.blend.names import FromSession as Own
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.runtime.arrays import Array, compiled

NETWORK, TRACK, COUNTS, HISTORY, HABITS, SESSION, CONTEXT, ATTENTION, CATALOGUE = (
    columns_of(group)
    for group in [
        "network",
        "track",
        "neighbours",
        "history",
        "habits",
        "session",
        "context",
        "attention",
        "catalogue",
    ]
)
_NOT_FOLLOWED = np.zeros((LOOK_BACK, 2), np.float32)


def features_of(
    found: Candidates,
    tracks: Array,
    history: History,
    catalogue: Catalogue,
    counts: Counts,
    *,
    is_start: bool,
) -> Array:
    """Return [candidates, FEATURES] for a session's `tracks`, all but the network's."""
    pool, artists, counted = found.tracks, catalogue.artists, found.counted
    features = np.zeros((len(pool), len(FEATURES)), np.float32)
    _copy(features, TRACK.start, pool, counts.features, False)
    remembered = _places(pool, history.tracks)
    _copy(features, HABITS.start, remembered, history.habits, False)
    for columns, evidence in ((HISTORY, found.recalled), (ATTENTION, found.attended)):
        if evidence is not None:
            _copy(features, columns.start, remembered, evidence, True)
    if counted is not None:
        _copy(features, COUNTS.start, _rows(pool, counted.table), counted.evidence, True)
    _compare_with_session(features[:, SESSION], pool, tracks, artists, catalogue.genres)
    following = catalogue.following[tracks[-1]]
    _list(
        features[:, CATALOGUE],
        pool,
        following,
        artists,
        counts.plays,
        history.artists,
        history.likings,
    )
    followed = _NOT_FOLLOWED if counted is None else counted.followed
    _context(
        features[:, CONTEXT], tracks, followed, history.tracks, artists, counts.plays, is_start
    )
    return features


@compiled
def add_network_features(features: Array, known: Array, log_probs: Array, cosines: Array) -> None:
    """Fill in the rows of the candidates that the network `known`s, from their `log_probs`.

    `cosines` [candidates, 2] are to the last play's vector and to the session's.
    """
    best = log_probs.max()
    for place, row in enumerate(known):
        own, log_prob = features[row], log_probs[place]  # this group comes first
        own[Net.known], own[Net.log_prob] = 1, max(log_prob + 20, 0)
        own[Net.share_of_best] = np.exp((log_prob - best) / 2)
        own[Net.prob_root] = np.exp(log_prob / 4)
        own[Net.cosine_to_last], own[Net.cosine_to_session] = cosines[row, 0], cosines[row, 1]


@compiled
def _places(pool: Array, tracks: Array) -> Array:
    """Find each of the sorted `pool` in the sorted `tracks`, or -1."""
    places, place = np.full(len(pool), -1, np.int32), 0
    for row, track in enumerate(pool):
        while place < len(tracks) and tracks[place] < track:
            place += 1
        if place < len(tracks) and tracks[place] == track:
            places[row] = place
    return places


@compiled
def _rows(pool: Array, table: Array) -> Array:
    rows = np.empty(len(pool), np.int32)
    for row, track in enumerate(pool):
        slot = slot_of(table, track)
        rows[row] = table[slot, 1] if table[slot, 0] else -1
    return rows


@compiled
def _copy(features: Array, start: int, rows: Array, values: Array, squashed: bool) -> None:
    for row, source in enumerate(rows):
        for column in range(values.shape[1] if source >= 0 else 0):
            value = values[source, column]
            if value:
                features[row, start + column] = (
                    np.log(np.float32(1 + 50 * value)) if squashed else value
                )


@compiled
def _compare_with_session(
    features: Array, pool: Array, tracks: Array, artists: Array, genres: Array
) -> None:
    last = len(tracks) - 1
    fades = (0.85 ** np.arange(last, -1, -1) / 4).astype(np.float32)
    for play in range(last, -1, -1):
        own, back = features[np.searchsorted(pool, tracks[play])], last - play
        if own[Own.played]:
            own[Own.repeats] += 1 / (1 + own[Own.repeats])
        else:  # its newest play
            own[Own.played], own[Own.is_last] = 1, back == 0
            own[Own.recency], own[Own.plays_since] = 1 / (back + 1), np.log1p(back)
        if play > 0 and tracks[play - 1] == tracks[last]:
            own[Own.followed_last] += 4 * fades[play]
    by, first, second = artists[tracks], genres[tracks, 0], genres[tracks, 1]
    for row, track in enumerate(pool):
        own, artist = features[row], artists[track]
        own[Own.artist] = _matching(artist, by, fades)
        own[Own.genre_1] = _matching(genres[track, 0], first, fades)
        own[Own.genre_2] = _matching(genres[track, 1], second, fades)
        own[Own.artist_of_last] = 0 <= artist == by[last]
        own[Own.artist_of_second_last] = last > 0 and 0 <= artist == by[last - 1]


@compiled
def _matching(label: int, labels: Array, weights: Array) -> float:
    total = 0.0
    for place in range(len(labels) if label >= 0 else 0):
        total += weights[place] * (labels[place] == label)
    return total


@compiled
def _list(
    features: Array,
    pool: Array,
    following: int,
    artists: Array,
    plays: Array,
    liked: Array,
    likings: Array,
) -> None:
    for row, track in enumerate(pool):
        features[row, Listed.unplayed] = plays[track] == 0
        features[row, Listed.next_on_album] = track == following
        place = np.searchsorted(liked, artists[track])
        if place < len(liked) and liked[place] == artists[track]:
            features[row, Listed.artist_in_profile] = likings[place]


@compiled
def _context(
    features: Array,
    tracks: Array,
    followed: Array,
    known: Array,
    artists: Array,
    plays: Array,
    is_start: bool,
) -> None:
    """Describe the session itself: on an album or on shuffle, familiar or new."""
    context, fade, total = np.zeros(features.shape[1], np.float32), 1.0, 0.0
    for back in range(len(tracks)):
        play = len(tracks) - 1 - back
        track, place = tracks[play], np.searchsorted(known, tracks[play])
        context[Context.familiar_share] += fade * (place < len(known) and known[place] == track)
        context[Context.repeat_share] += fade * (tracks[:play] == track).any()
        if play > 0 and 0 <= artists[track] == artists[tracks[play - 1]]:
            context[Context.same_artist_share] += fade
        if back < len(followed):
            context[Context.usual_next] += fade * np.sqrt(followed[back, 0])
            context[Context.usual_near] += fade * np.sqrt(followed[back, 1])
        total += fade
        fade *= 0.8
    context /= total
    context[Context.last_usual_next] = np.sqrt(followed[0, 0])
    context[Context.length] = np.log(len(tracks))
    context[Context.last_track_plays] = np.log1p(plays[tracks[-1]])
    context[Context.profile_tracks] = np.log1p(len(known))
    context[Context.on_repeat] = len(tracks) > 1 and tracks[-1] == tracks[-2]
    context[Context.is_start] = is_start
    for row in range(len(features)):
        for column in range(len(context)):
            features[row, column] = context[column]
