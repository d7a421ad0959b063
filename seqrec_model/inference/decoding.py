"""Choose k tracks that pass a request's filters, going as far down the rankings as that takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import Bundle, Query, Ranking
from seqrec_model.runtime.arrays import Array

REPLAY_WORTH = 0.25


@dataclass
class Constraints:
    banned: set[int] = field(default_factory=set)
    among: Array | None = None
    """If given, the only tracks allowed, sorted."""
    max_per_artist: int = 0
    artists: Counter[int] = field(default_factory=Counter)

    def allows(self, track: int, artist: int) -> bool:
        full = artist >= 0 and 0 < self.max_per_artist <= self.artists[artist]
        return not full and track not in self.banned

    def take(self, track: int, artist: int) -> None:
        self.banned.add(track)
        self.artists[artist] += 1


def top_k(
    model: Bundle, query: Query, k: int, rules: Constraints, *, together: bool = True
) -> Ranking:
    """Return the k best allowed tracks, or all there are.

    `together` makes them count against each other's artist limit; they are alternatives otherwise.
    """
    chosen: dict[int, float] = {}
    ceiling = 0.0
    for ranking in _rankings(model, query, k + 1 + min(len(rules.banned), 200), rules.among):
        tracks, log_probs = _discount_last_play(ranking, query)
        artists = model.catalogue.artists[tracks].tolist()
        for track, artist, log_prob in zip(
            tracks.tolist(), artists, log_probs.tolist(), strict=True
        ):
            if track in chosen or not rules.allows(track, artist):
                continue
            # A later ranking is on another scale, so hold its scores below the earlier ones.
            chosen[track] = ceiling = min(log_prob, ceiling)
            if together:
                rules.take(track, artist)
            if len(chosen) == k:
                break
        if len(chosen) == k:
            break
    return Ranking(np.array(list(chosen), np.int32), np.array(list(chosen.values())))


def _rankings(model: Bundle, query: Query, first: int, among: Array | None) -> Iterator[Ranking]:
    """Yield the blend's ranking, then ever longer ones by the network, then by popularity."""
    if model.ranker is not None and len(query.tracks):
        yield _within(model.by_blend(query), among)
    coming = model.next_track(query)
    if coming is not None and among is not None:
        members = among[model.rows[among] != UNKNOWN]
        log_probs = coming.log_probs(model.rows[members])
        order = np.argsort(-log_probs, kind="stable")
        yield Ranking(members[order], log_probs[order])
    elif coming is not None:
        yield from (model.by_network(coming, k) for k in _widths(first, len(model.network_tracks)))
    for k in _widths(first, len(model.counts.popular)):
        yield _within(model.by_popularity(k), among)


def _discount_last_play(ranking: Ranking, query: Query) -> Ranking:
    """The track just played is often played again, but it is worth less as a recommendation."""
    if not len(query.tracks):
        return ranking
    log_probs = ranking.log_probs + np.log(REPLAY_WORTH) * (ranking.tracks == query.tracks[-1])
    order = np.argsort(-log_probs, kind="stable")
    return Ranking(ranking.tracks[order], log_probs[order])


def _widths(first: int, most: int) -> Iterator[int]:
    while first < most:
        yield first
        first *= 8
    yield most


def _within(ranking: Ranking, among: Array | None) -> Ranking:
    if among is None:
        return ranking
    inside = (
        among[np.searchsorted(among, ranking.tracks).clip(max=len(among) - 1)] == ranking.tracks
    )
    return Ranking(ranking.tracks[inside], ranking.log_probs[inside])
