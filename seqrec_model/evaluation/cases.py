"""A case is a play to predict from those before it in its session."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from seqrec_model.data.feedback import is_positive
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import Bundle, ProfileLookup, Query
from seqrec_model.runtime.arrays import Array, offsets_of


class Case(NamedTuple):
    query: Query
    target: int
    """A catalogue index, or UNKNOWN, which no ranking holds."""
    positive: bool
    after_skip: bool
    session: int


@dataclass(frozen=True, eq=False)
class Holdout:
    sessions: Sessions
    """With track keys in place of indices."""
    listeners: list[str]

    def __len__(self) -> int:
        """Count the cases."""
        return len(self.sessions.tracks) - len(self.sessions)

    def split(self, cases: float, seed: int = 0) -> tuple["Holdout", "Holdout"]:
        """Draw whole sessions that hold about this many cases; also return the rest."""
        order = np.random.default_rng(seed).permutation(len(self.sessions))
        count = np.searchsorted(offsets_of(self.sessions.lengths[order] - 1), cases)
        return self._take(np.sort(order[:count])), self._take(np.sort(order[count:]))

    def cases(self, model: Bundle, profiles: ProfileLookup) -> Iterator[Case]:
        history = lru_cache(maxsize=1)(lambda listener: model.history(profiles(listener)))
        tracks, feedback = model.known(self.sessions.tracks), self.sessions.feedback
        rows, positive = (
            np.where(tracks != UNKNOWN, model.rows[tracks], UNKNOWN),
            is_positive(feedback),
        )
        plays = Sessions(self.sessions.offsets, np.arange(len(tracks)), feedback)
        states, fed = model.network.hidden_states(plays.renumber(rows)), offsets_of(rows != UNKNOWN)
        for session in np.flatnonzero(plays.lengths > 1).tolist():
            start, end = plays.offsets[session : session + 2]
            for play in range(start + 1, end):
                seen = start + np.flatnonzero(tracks[start:play] != UNKNOWN)
                hidden = states[fed[play] - 1] if fed[play] > fed[start] else None
                query = Query(
                    tracks[seen], feedback[seen], hidden, history(self.listeners[session])
                )
                yield Case(query, tracks[play], positive[play], not positive[play - 1], session)

    def _take(self, chosen: Array) -> "Holdout":
        return Holdout(self.sessions.take(chosen), [self.listeners[place] for place in chosen])
