"""Rank tracks for a query: find candidates, score them, and let feedback move them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqrec_model.blend.candidates import Candidates, candidates, kindred, up_next
from seqrec_model.blend.features import add_network_features, features_of
from seqrec_model.blend.steering import USUAL, Steer, relatedness, steering
from seqrec_model.data.feedback import is_positive
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.query import Query
from seqrec_model.network.repeats import NextTrack
from seqrec_model.runtime.arrays import Array

SESSION_PLAYS = 50
"""The session's newest plays, which features look at."""
FROM_NETWORK, FROM_NETWORK_ALONE, FROM_GATES, FROM_ENJOYED, ELSEWHERE = 60, 120, 20, 30, 60
STEERING_PLAYS, STEERING_DISLIKES = 20, 16
"""The newest plays, and the newest dislikes before those, that steer by their vectors and genres.
Every older dislike still steers by its artist."""
ALBUM_SHARE = 0.5
"""The next track on the album counts as if it had followed the last one this many more times."""
UNPLAYED_PLACES = (7, 17)
"""An artist's first unplayed tracks rank no lower than this, or they would never be played."""


class Ranking(NamedTuple):
    tracks: Array
    log_probs: Array

    def best_first(self) -> "Ranking":
        order = np.argsort(-self.log_probs, kind="stable")
        return Ranking(self.tracks[order], self.log_probs[order])


@dataclass(frozen=True, eq=False)
class Pool:
    tracks: Array
    """Catalogue indices, sorted."""
    features: Array
    """[tracks, FEATURES]"""
    steering: Array
    """[tracks, Steer]"""


def rank(model: Bundle, query: Query) -> Ranking:
    """Score the candidates of a query that has tracks. They are not in order."""
    found = find_candidates(model, query, model.ranker.groups if model.ranker else set())
    if model.ranker is not None:
        pool = pool_of(model, query, found)
        logits, shifts = model.ranker.scores(pool.features, pool.steering)
    else:
        logits = by_network(model, query, found.tracks)
        shifts = steering_of(model, query, found.tracks) @ USUAL
    log_probs = _with_releases(model, query, found.tracks, _normalised(logits))
    return Ranking(found.tracks, _normalised(log_probs + shifts))


def find_candidates(model: Bundle, query: Query, groups: set[str]) -> Candidates:
    """`groups` are those of the features that will be read."""
    tracks, history, blends = query.tracks[-SESSION_PLAYS:], query.history, "neighbours" in groups
    positive, given = is_positive(query.feedback), []
    if query.states is not None and (model.about.blend_network or not blends):
        # Without the repeat head, as the session's own tracks are candidates anyway.
        wanted = FROM_NETWORK if blends else FROM_NETWORK_ALONE, 0 if positive.all() else FROM_GATES
        for state, k in zip(query.states, wanted, strict=True):
            if k:
                given.append(model.network_tracks[model.network.output.top(state, k)[0]])
    heard = positive[: len(positive) - query.queued]
    if not heard[-1] and heard.any():  # so that there is something to come back to
        enjoyed = query.tracks[np.flatnonzero(heard)[-1]]
        given += kindred(enjoyed, model.catalogue, model.counts)
        if blends and model.neighbours is not None:
            given.append(model.neighbours.of(enjoyed)[:FROM_ENJOYED])
    elif not heard[-1]:  # or, with nothing enjoyed, somewhere else to go
        given.append(model.counts.popular[:ELSEWHERE])
    attends = "attention" in groups
    cosines = model.vectors.cosines(history.tracks, _directions(model, tracks)) if attends else None
    neighbours = model.neighbours if blends else None
    return candidates(tracks, history, given, model.catalogue, model.counts, neighbours, cosines)


def pool_of(model: Bundle, query: Query, found: Candidates) -> Pool:
    tracks = query.tracks[-SESSION_PLAYS:]
    features = features_of(
        found, tracks, query.history, model.catalogue, model.counts, is_start=query.is_start
    )
    if query.states is not None and (model.about.blend_network or found.counted is None):
        rows = model.rows[found.tracks]
        known = np.flatnonzero(rows != UNKNOWN)
        log_probs = model.network.output.log_probs(query.states[0], rows[known])
        cosines = model.vectors.cosines(found.tracks, _directions(model, tracks))
        add_network_features(features, known, log_probs, cosines)
    return Pool(found.tracks, features, steering_of(model, query, found.tracks))


def steering_of(model: Bundle, query: Query, tracks: Array) -> Array:
    """Return [tracks, Steer]."""
    query = query.heard() if query.queued else query
    played, feedback = query.tracks[-STEERING_PLAYS:], query.feedback[-STEERING_PLAYS:]
    disliked = np.append(query.history.disliked, query.disliked(len(query.tracks) - len(played)))
    if not feedback.any():
        if not len(disliked):
            return np.zeros((len(tracks), len(Steer)), np.float32)
        played, feedback = played[:0], feedback[:0]
    artists, genres = model.catalogue.artists, model.catalogue.genres
    sources = np.append(played, disliked[-STEERING_DISLIKES:])
    cosines = model.vectors.cosines(tracks, model.vectors.units(sources))
    older, by_artist = artists[disliked[:-STEERING_DISLIKES]], np.zeros(len(tracks), np.int64)
    if len(older):
        older, own = np.sort(older[older >= 0]), artists[tracks]
        by_artist = older.searchsorted(own, "right") - older.searchsorted(own)
    close, near = relatedness(tracks, sources, cosines, artists, genres)
    return steering(tracks, played, feedback, close, near, by_artist)


def next_track(model: Bundle, query: Query) -> NextTrack:
    """Return the network's probabilities, by its own indices, had every play been a listen."""
    assert query.states is not None
    rows = model.rows[query.tracks]
    rows = rows[rows != UNKNOWN]
    return model.network.next_track(query.states[0], rows, np.zeros(len(rows), np.uint8))


def by_network(model: Bundle, query: Query, tracks: Array) -> Array:
    """Return log probabilities. A track that it lacks gets the least of the others'."""
    rows = model.rows[tracks]
    known = next_track(model, query).log_probs(rows[rows != UNKNOWN])
    log_probs = np.full(len(tracks), known.min(initial=0))
    log_probs[rows != UNKNOWN] = known
    return log_probs


def _directions(model: Bundle, tracks: Array) -> Array:
    """Return the last play's unit vector, and the mean of the last ten's."""
    units = model.vectors.units(tracks[-10:])
    return np.stack([units[-1], units.sum(0) / len(units)])


def _normalised(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max()
    log_probs: Array = shifted - np.log(np.exp(shifted).sum())
    return log_probs


def _with_releases(model: Bundle, query: Query, tracks: Array, log_probs: Array) -> Array:
    """Raise what the catalogue says comes next, where plays cannot say so yet."""
    last, plays = query.tracks[-1], model.counts.plays
    coming = up_next(last, model.catalogue, model.counts)
    if not len(coming):
        return log_probs
    places = tracks.searchsorted(coming)
    unplayed = places[(plays[coming] == 0) & (coming != last)]
    ordered = np.sort(log_probs)[::-1]
    log_probs[unplayed] = np.sort(log_probs[unplayed])[::-1]  # into album order
    for place, lowest in zip(unplayed, UNPLAYED_PLACES, strict=False):
        log_probs[place] = max(log_probs[place], ordered[min(lowest, len(ordered) - 1)] + 1e-3)
    if model.catalogue.following[last] >= 0:
        share = np.log(ALBUM_SHARE / (plays[last] + ALBUM_SHARE))
        log_probs[places[0]] = np.logaddexp(log_probs[places[0]], share)
    return log_probs
