"""How feedback moves a candidate's score, whatever the logs taught.

Logs show what the player queued: after three skips of an artist, the next listen is usually by that
artist too. So candidates are first scored as if every play had been a listen, and then moved by the
pushes and pulls here. Each has a fixed sign and a least strength; only what exceeds that is learnt.

A candidate is *close* to a play if it has that artist or, where the play has none, a nearly equal
vector. It is *near* in the measure that it is close, or has a like vector or genre.
"""

from enum import auto

import numpy as np

from seqrec_model.blend.names import Columns
from seqrec_model.data.feedback import Feedback
from seqrec_model.runtime.arrays import Array, compiled


class Steer(Columns):
    skipped_itself = auto()
    skipped_close = auto()  # since the last listen to anything close
    skipped_near = auto()
    run_close = auto()  # from the third such skip
    run_near = auto()  # to all three of the skips that end the session
    disliked_close = auto()  # besides all that a skip does
    disliked_near = auto()
    liked_close = auto()
    liked_near = auto()
    elsewhere = auto()  # to what is unlike the skipped plays
    comeback = auto()  # to what was enjoyed before the skips that end the session


LEAST = np.array([-0.3, -0.2, -0.03, -3.0, -1.5, -3.0, -1.5, 0.7, 0.3, 0.01, 0.5], np.float32)
"""Log odds per unit of each column."""
LEARNT = np.sign(LEAST) * np.array([not name.endswith("_near") for name in Steer.__members__])
"""The sign of what the ranker may add, for each candidate. It adds nothing for nearness: then a
track that is only near could move further than the play's own artist."""
USUAL = LEAST + np.array([-1, -0.3, 0, 0, 0, 0, 0, 0, 0, 0.1, 0], np.float32)
"""For a model that has learnt no strengths."""

SKIP_FADE, LIKE_FADE = 0.85, 0.95
RUN = (2.0, 2.5)
"""The faded count of skips at which a run begins to count, and counts in full."""
NEAR_COSINES, CLOSE_COSINES = (0.2, 0.8), (0.3, 0.6)
"""Between these, relatedness rises from 0 to 1."""
GENRE_NEARNESS = (0.0, 0.4, 0.55, 0.7)
"""By the number of levels that are shared."""
PROFILE_WEIGHT, MOST_DISLIKES = 0.5, 3.0
"""A dislike before this session counts less, and many count no more than a few."""
SKIP, DELETE, LISTEN = Feedback.SKIP.value, Feedback.DELETE.value, Feedback.LISTEN.value


@compiled
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@compiled
def relatedness(
    candidates: Array, sources: Array, cosines: Array, artists: Array, genres: Array
) -> tuple[Array, Array]:
    """Return how close, and how near, each candidate is to each source: [candidates, sources]."""
    close, near = np.empty(cosines.shape, np.float32), np.empty(cosines.shape, np.float32)
    for row, track in enumerate(candidates):
        artist, genre = artists[track], genres[track]
        for column, source in enumerate(sources):
            cosine, shared = cosines[row, column], 0
            for level in range(len(genre)):
                shared += 0 <= genre[level] == genres[source, level]
            same = (
                artist == artists[source] if artists[source] >= 0 else _ramp(cosine, CLOSE_COSINES)
            )
            close[row, column] = same
            near[row, column] = max(same, _ramp(cosine, NEAR_COSINES), GENRE_NEARNESS[shared])
    return close, near


@compiled
def steering(
    candidates: Array, tracks: Array, feedback: Array, close: Array, near: Array, by_artist: Array
) -> Array:
    """Return [candidates, Steer].

    `close` and `near` are to the session's `tracks`, and then to the profile's newest dislikes.
    `by_artist` counts the profile's other dislikes of each candidate's artist.
    """
    columns, run = np.zeros((len(candidates), len(LEAST)), np.float32), 0
    for kind in feedback:
        run = run + 1 if kind >= SKIP else 0
    for row, track in enumerate(candidates):
        own = columns[row]
        skipped_close = skipped_near = liked_close = liked_near = elsewhere = 0.0
        enjoyed = shunned = 0.0
        for play, kind in enumerate(feedback):
            is_close, is_near = close[row, play], near[row, play]
            skipped_close, skipped_near = skipped_close * SKIP_FADE, skipped_near * SKIP_FADE
            liked_close, liked_near = liked_close * LIKE_FADE, liked_near * LIKE_FADE
            elsewhere *= SKIP_FADE
            if kind >= SKIP:
                skipped_close, skipped_near = skipped_close + is_close, skipped_near + is_near
                elsewhere, shunned = elsewhere + 1 - is_near, max(shunned, is_near)
            else:  # a listen makes up for the skips before it
                skipped_close *= 1 - is_close
                skipped_near *= 1 - is_near
                enjoyed, shunned = max(enjoyed * LIKE_FADE, (is_close + is_near) / 2), 0.0
            if tracks[play] == track:
                own[Steer.skipped_itself] = kind >= SKIP
            if kind == DELETE:
                own[Steer.disliked_close] += is_close
                own[Steer.disliked_near] += is_near
            elif LISTEN < kind < SKIP:
                liked_close, liked_near = liked_close + is_close, liked_near + is_near
        own[Steer.skipped_close], own[Steer.run_close] = (
            min(skipped_close, 2),
            _ramp(skipped_close, RUN),
        )
        own[Steer.skipped_near] = min(skipped_near, 1)
        if run >= 3:
            own[Steer.run_near] = near[row, len(feedback) - 3 : len(feedback)].min()
        own[Steer.liked_close], own[Steer.liked_near] = min(liked_close, 2), min(liked_near, 2)
        own[Steer.elsewhere] = min(elsewhere, 2)
        own[Steer.comeback] = min(run, 3) ** 2 / 3 * max(enjoyed - shunned, 0)
        before_close, before_near = by_artist[row] + 0.0, by_artist[row] + 0.0
        for dislike in range(len(feedback), close.shape[1]):
            before_close += close[row, dislike]
            before_near += near[row, dislike]
        own[Steer.disliked_close] += PROFILE_WEIGHT * min(before_close, MOST_DISLIKES)
        own[Steer.disliked_near] += PROFILE_WEIGHT * min(before_near, MOST_DISLIKES)
    return columns
