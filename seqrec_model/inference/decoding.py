"""Choose k tracks that pass a request's filters, going as far down the rankings as that takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from seqrec_model.blend.steering import USUAL
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.query import Query
from seqrec_model.inference.ranking import Ranking, by_network, next_track, rank, steering_of
from seqrec_model.runtime.arrays import Array

REPLAY_WORTH = 0.25
"""The track just played is often played again, but it is worth less as a recommendation."""
STEERED = 4096
"""How far down a long ranking feedback still reorders it."""


@dataclass
class Constraints:
    offered: Array
    """Marks the catalogue's tracks that any request may get."""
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
        if self.max_per_artist:
            self.artists[artist] += 1

    def within(self, ranking: Ranking) -> Ranking:
        inside, among = self.offered[ranking.tracks], self.among
        if among is not None:
            places = np.searchsorted(among, ranking.tracks).clip(max=len(among) - 1)
            inside &= among[places] == ranking.tracks
        return Ranking(ranking.tracks[inside], ranking.log_probs[inside])


def top_k(
    model: Bundle, query: Query, k: int, rules: Constraints, *, together: bool = True
) -> Ranking:
    """Return the k best allowed tracks, or all there are.

    `together` makes them count against each other's artist limit; they are alternatives otherwise.
    """
    chosen: dict[int, float] = {}
    ceiling = 0.0
    for tracks, log_probs in _rankings(model, query, k + 1 + min(len(rules.banned), 200), rules):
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


def _rankings(model: Bundle, query: Query, first: int, rules: Constraints) -> Iterator[Ranking]:
    """Yield the candidates, then ever more by the network, by popularity, and the unplayed."""

    def steered(ranking: Ranking) -> Ranking:
        tracks, log_probs = rules.within(ranking)
        log_probs[:STEERED] += steering_of(model, query, tracks[:STEERED]) @ USUAL
        return Ranking(tracks, log_probs).best_first()

    if len(query.tracks):
        tracks, log_probs = rules.within(rank(model, query))
        if not query.is_start:
            log_probs[tracks == query.tracks[-1]] += np.log(REPLAY_WORTH)
        yield Ranking(tracks, log_probs).best_first()
        if rules.among is not None:
            yield steered(Ranking(rules.among, by_network(model, query, rules.among)).best_first())
        else:
            coming = next_track(model, query)
            for rows, log_probs in map(coming.top, _widths(first, len(model.network_tracks))):
                yield steered(Ranking(model.network_tracks[rows], log_probs))
    counts = model.counts
    for k in _widths(8 * first, len(counts.popular)):
        popular = counts.popular[:k]
        yield steered(
            Ranking(popular, np.log((counts.positive[popular] + 1) / model.total_popularity))
        )
    unplayed = np.flatnonzero(counts.plays == 0).astype(np.int32)
    yield steered(Ranking(unplayed, np.full(len(unplayed), -np.log(model.total_popularity))))


def _widths(first: int, most: int) -> Iterator[int]:
    while first < most:
        yield first
        first *= 8
    yield most
