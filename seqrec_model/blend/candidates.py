"""Which tracks are worth scoring for a session, and the evidence found on the way."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqrec_model.blend.attention import attend
from seqrec_model.blend.evidence import History, from_counts, from_history
from seqrec_model.blend.names import Columns, FromAttention, FromHistory, FromNeighbours
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.runtime.arrays import Array, compiled, run_starts

FROM_COUNTS, FROM_HISTORY, FAVOURITES, FROM_ARTIST, UNPLAYED, POPULAR = 120, 100, 50, 20, 5, 10


class Counted(NamedTuple):
    """What `from_counts` returns."""

    tracks: Array
    evidence: Array
    table: Array
    followed: Array


@dataclass(frozen=True, eq=False)
class Candidates:
    tracks: Array
    """Catalogue indices, sorted."""
    counted: Counted | None
    recalled: Array | None
    """[the history's tracks, FromHistory]"""
    attended: Array | None
    """[the history's tracks, FromAttention]"""


def candidates(
    tracks: Array,
    history: History,
    given: list[Array],
    catalogue: Catalogue,
    counts: Counts,
    neighbours: Neighbours | None,
    cosines: Array | None,
) -> Candidates:
    """Add to the `given` tracks.

    With `neighbours`, counts and the history's stretches propose more. With the `cosines` that
    `attend` takes, the network's attention does.
    """
    sources = [*given, tracks, counts.popular[:POPULAR], *kindred(tracks[-1], catalogue, counts)]
    counted = recalled = attended = None
    if (n := neighbours) is not None:
        counted = Counted(*from_counts(tracks, n.offsets, n.tracks, n.counts, n.plays))
        recalled = from_history(tracks, history.tracks, history.plays, history.lately)
        sources += [
            _best(counted.tracks, counted.evidence, _COUNT_WEIGHTS, FROM_COUNTS),
            _best(history.tracks, recalled, _HISTORY_WEIGHTS, FROM_HISTORY),
            history.favourites[:FAVOURITES],
        ]
    if cosines is not None:
        attended = attend(cosines, history.plays, history.lately, history.positive)
        sources.append(
            _best(history.tracks, attended, _ATTENTION_WEIGHTS, FROM_HISTORY + FAVOURITES)
        )
    pool = np.concatenate(sources, dtype=np.int32)
    pool.sort()
    return Candidates(pool[run_starts(pool)], counted, recalled, attended)


def kindred(track: int, catalogue: Catalogue, counts: Counts) -> list[Array]:
    """Return the artist's most played tracks, and the unplayed ones that come next."""
    return [
        counts.of_artist(catalogue.artists[track])[:FROM_ARTIST],
        up_next(track, catalogue, counts),
    ]


def up_next(track: int, catalogue: Catalogue, counts: Counts) -> Array:
    """Return the next track on the album, then the artist's unplayed ones in album order."""
    unplayed = counts.unplayed_of(catalogue.artists[track])[:UNPLAYED]
    if (following := catalogue.following[track]) < 0:
        return unplayed
    return np.append(following, unplayed[unplayed != following])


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
    all_near=1,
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
_ATTENTION_WEIGHTS = _weights(
    FromAttention, positive=0.2, among_similar=1, after_similar=3, two_after_similar=1
)


def _best(tracks: Array, evidence: Array, weights: Array, most: int) -> Array:
    if len(tracks) <= most:
        return tracks
    return tracks[_weighted(evidence, weights).argpartition(-most)[-most:]]


@compiled
def _weighted(evidence: Array, weights: Array) -> Array:
    """`evidence @ weights`. BLAS takes several times as long over so few columns."""
    sums = np.zeros(len(evidence), np.float32)
    for row in range(len(evidence)):
        for column in range(len(weights)):
            sums[row] += evidence[row, column] * weights[column]
    return sums
