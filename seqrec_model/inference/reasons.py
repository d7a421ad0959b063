"""Why a track was recommended: the strongest of the plain facts that speak for it."""

from collections.abc import Iterator

import numpy as np

from seqrec_model.data.feedback import Feedback, is_positive
from seqrec_model.data.neighbours import COUNT_OF, NEAR, NEXT
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.query import Query

LOOK_BACK = 12
SIMILAR = 0.5
"""The cosine from which two tracks are called similar."""


def reason(model: Bundle, query: Query, track: int) -> str:
    return max(_facts(model, query, track), key=lambda fact: fact[0])[1]


def _facts(model: Bundle, query: Query, track: int) -> Iterator[tuple[float, str]]:
    """Yield true statements, each with a rough weight."""
    catalogue, history, unplayed = model.catalogue, query.history, not model.counts.plays[track]
    yield 0, "not played by anyone yet" if unplayed else "one of the tracks that listeners play"
    if track in model.counts.popular[: min(100, len(model.counts.popular) // 10)]:
        yield 0.01, "among the most played tracks"
    places = np.flatnonzero(history.tracks[history.plays] == track)
    if times := int(history.positive[places].sum()):
        yield 0.15 + 0.03 * min(times, 10), f"you have listened to it {_times(times)}"
    if not len(query.tracks):
        return
    last, positive = query.tracks[-1], is_positive(query.feedback)
    if not query.is_start and track in query.heard().tracks[is_positive(query.heard().feedback)]:
        yield 0.4, "you listened to it earlier in this session"
    if catalogue.following[last] == track:
        yield 2, f"next on the album after {_name(model, last)}"
    if times := int((history.tracks[history.plays[places[places > 0] - 1]] == last).sum()):
        yield 0.6 + 0.05 * min(times, 10), f"you have played it after {_name(model, last)}"

    sources = np.flatnonzero(positive)[::-1][:LOOK_BACK]
    played = query.tracks[sources]
    cosines = model.vectors.cosines(np.array([track]), model.vectors.units(played))[0]
    for back, (play, source, cosine) in enumerate(zip(sources, played, cosines, strict=True)):
        if source == track:
            continue
        liked = query.feedback[play] == Feedback.LIKE.value
        weight = 0.9**back * (2 if liked else 1)
        name = _name(model, source) + (", which you liked" if liked else "")
        if 0 <= catalogue.artists[track] == catalogue.artists[source]:
            yield (
                weight * (1 if unplayed else 0.3),
                f"{'new from' if unplayed else 'by'} the artist of {name}",
            )
        if cosine >= SIMILAR:
            yield weight * 0.2 * cosine, f"similar to {name}"
        elif 0 <= catalogue.genres[track, 0] == catalogue.genres[source, 0]:
            yield weight * 0.02, f"in the genre of {name}"
        if (neighbours := model.neighbours) is not None:
            for place in np.flatnonzero(neighbours.of(source) == track):
                counts = COUNT_OF[neighbours.counts[neighbours.offsets[source] + place]]
                share = counts / neighbours.plays[source, 0]
                if source == last and counts[NEXT] > 1.5:
                    yield 0.2 + 3 * share[NEXT], f"has followed {name} more than once"
                yield weight * (0.1 + share[NEAR] / 3), f"has been played around {name}"


def _name(model: Bundle, track: int) -> str:
    labels = model.catalogue.labels
    return str(labels["title"][int(track)].as_py() or labels["track_id"][int(track)].as_py())


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
