"""A session as the model sees it."""

from typing import NamedTuple

import numpy as np

from seqrec_model.blend.evidence import NO_HISTORY, History
from seqrec_model.data.feedback import Feedback, is_positive, standing_dislikes
from seqrec_model.inference.bundle import Bundle
from seqrec_model.runtime.arrays import Array

NOTHING, NO_FEEDBACK = np.empty(0, np.int32), np.empty(0, np.uint8)
START_PLAYS = 5
"""The profile's last positive plays, which stand in for a session that has not begun."""


class Query(NamedTuple):
    tracks: Array = NOTHING
    """The session's known tracks, oldest first."""
    feedback: Array = NO_FEEDBACK
    states: Array | None = None
    """[2, D] The network's state after them, under each of `readings`."""
    history: History = NO_HISTORY
    is_start: bool = False
    """The tracks come from the profile."""
    queued: int = 0
    """How many of the last tracks a playlist chose. The listener has said nothing of those."""

    def heard(self) -> "Query":
        """Leave out the queued tracks, so that feedback holds for the whole of a playlist."""
        end = len(self.tracks) - self.queued
        return self._replace(tracks=self.tracks[:end], feedback=self.feedback[:end], queued=0)

    def disliked(self, plays: int | None = None) -> Array:
        """Return the tracks that the session, or its first plays, left disliked."""
        tracks, feedback = self.tracks[:plays], self.feedback[:plays]
        return standing_dislikes(tracks, feedback)


def readings(feedback: Array) -> Array:
    """Return [2, plays]: every play as a listen, and with each negative one as a skip.

    The first state scores candidates. In the second the gates have kept the skipped plays out and
    what came before them in, and it proposes more candidates.
    """
    both = np.zeros((2, len(feedback)), np.uint8)
    both[1, ~is_positive(feedback)] = Feedback.SKIP.value
    return both


def resumed(model: Bundle, query: Query) -> Query:
    """Give a listener with no session yet one that goes on from where they last left off."""
    history = query.history
    if len(query.tracks) or not history.positive.any():
        return query
    tracks = history.tracks[history.plays[history.positive][-START_PLAYS:]]
    feedback = np.zeros(len(tracks), np.uint8)
    states, _ = model.network.advance(model.vectors.embed(tracks), readings(feedback))
    return Query(tracks, feedback, states, history, is_start=True)
