"""Simple recommenders that a model has to beat. None has seen the holdout."""

from collections.abc import Callable

import numpy as np

from seqrec_model.blend.names import FromHabits
from seqrec_model.data.neighbours import AHEAD, COUNT_OF, NEXT, Neighbours
from seqrec_model.data.sessions import Sessions
from seqrec_model.evaluation.metrics import K
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.query import Query
from seqrec_model.runtime.arrays import Array, distinct, grouping, spans

System = Callable[[Query], Array]
"""Returns its best tracks in order: at least K of them, where there are so many."""


def baselines(model: Bundle, past: Sessions | None) -> dict[str, System]:
    """`past` has the sessions for the kNN to search, as catalogue indices."""
    popular, neighbours = model.counts.popular[:K], model.neighbours

    def ranked(tracks: Array, scores: Array) -> Array:
        best = tracks[np.argsort(-scores, kind="stable")[: min(K, np.count_nonzero(scores))]]
        return best if len(best) == K else np.append(best, popular[~np.isin(popular, best)])

    def successors(query: Query, neighbours: Neighbours, later_weight: float) -> Array:
        if not len(query.tracks):
            return popular
        mine = slice(*neighbours.offsets[query.tracks[-1] : query.tracks[-1] + 2])
        counts = COUNT_OF[neighbours.counts[mine]]
        return ranked(neighbours.tracks[mine], counts[:, NEXT] + later_weight * counts[:, AHEAD])

    def by_artist(query: Query) -> Array:
        """The last play's artist: its most played tracks, and after them its unplayed ones."""
        artist = model.catalogue.artists[query.tracks[-1]] if len(query.tracks) else -1
        tracks = np.append(model.counts.of_artist(artist)[:K], model.counts.unplayed_of(artist)[:K])
        return ranked(tracks, np.ones(len(tracks)))

    systems: dict[str, System] = {"popularity": lambda query: popular}
    if neighbours is not None:  # a model without a blend is stored without them
        systems["next_track_counts"] = lambda query: successors(query, neighbours, 0.0)
        # A track further ahead counts 1 / distance, and AHEAD holds twice that.
        systems["sequential_rules"] = lambda query: successors(query, neighbours, 0.5)
    if past is not None:
        knn = SessionKnn(past, len(model.catalogue))
        systems["session_knn"] = lambda query: ranked(*knn.scores(query.tracks))
    systems["own_most_played"] = lambda query: ranked(
        query.history.tracks, query.history.habits[:, FromHabits.positive]
    )
    if len(model.counts.artist_tracks):
        systems["artist_most_played"] = by_artist
    return systems


class SessionKnn:
    """Scores a track by the cosine similarity of the closest past sessions that hold it."""

    NEIGHBOURS, SESSIONS_PER_TRACK, LOOK_BACK = 50, 200, 10

    def __init__(self, past: Sessions, tracks: int) -> None:
        pairs = distinct(np.repeat(np.arange(len(past)), past.lengths) << 32 | past.tracks)
        sessions, self.tracks = pairs >> 32, pairs & 0xFFFFFFFF
        self.offsets = np.searchsorted(sessions, np.arange(len(past) + 1))
        self.sizes = np.diff(self.offsets)
        in_order, order = grouping(self.tracks)
        self.holders = sessions[order]
        self.holder_offsets = np.searchsorted(in_order, np.arange(tracks + 1))

    def scores(self, played: Array) -> tuple[Array, Array]:
        mine = np.unique(played[-self.LOOK_BACK :])
        starts = self.holder_offsets[mine]
        counts = (self.holder_offsets[mine + 1] - starts).clip(max=self.SESSIONS_PER_TRACK)
        sessions, shared = np.unique(self.holders[spans(starts, counts)], return_counts=True)
        similarity = shared / np.sqrt(self.sizes[sessions])
        closest = np.argsort(-similarity, kind="stable")[: self.NEIGHBOURS]
        sizes = self.sizes[sessions[closest]]
        held = self.tracks[spans(self.offsets[sessions[closest]], sizes)]
        tracks, places = np.unique(held, return_inverse=True)
        return tracks, np.bincount(places, np.repeat(similarity[closest], sizes))
