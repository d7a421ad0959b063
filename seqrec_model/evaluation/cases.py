"""A case is a play to predict from those before it in its session."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from seqrec_model.blend.evidence import History
from seqrec_model.data.feedback import is_positive
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import Bundle, ProfileLookup
from seqrec_model.inference.query import Query, readings, resumed
from seqrec_model.runtime.arrays import Array, offsets_of

SESSIONS_AT_ONCE = 256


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
    opens: Array | None = None
    """Per session: whether it is no later piece of a long one. By default none is."""

    def __len__(self) -> int:
        """Count the cases."""
        return len(self.sessions.tracks) - len(self.sessions)

    def split(self, cases: float, seed: int = 0) -> tuple["Holdout", "Holdout"]:
        """Draw whole sessions that hold about this many cases; also return the rest."""
        order = np.random.default_rng(seed).permutation(len(self.sessions))
        count = np.searchsorted(offsets_of(self.sessions.lengths[order] - 1), cases)
        return self._take(np.sort(order[:count])), self._take(np.sort(order[count:]))

    def cases(self, model: Bundle, profiles: ProfileLookup) -> Iterator[Case]:
        """Yield a case for each play but a session's first."""
        history = _histories(model, profiles)
        for first in range(0, len(self.sessions), SESSIONS_AT_ONCE):
            some = self.sessions.take(
                np.arange(first, min(first + SESSIONS_AT_ONCE, len(self.sessions)))
            )
            tracks, positive = model.known(some.tracks), is_positive(some.feedback).tolist()
            known = tracks != UNKNOWN
            seen, fed, feedback = offsets_of(known), tracks[known], some.feedback[known]
            states = _states(model, seen[some.offsets], fed, feedback)
            for session in np.flatnonzero(some.lengths > 1).tolist():
                start, end = some.offsets[session : session + 2]
                profile = history(self.listeners[first + session])
                for play in range(start + 1, end):
                    before = slice(seen[start], seen[play])
                    query = Query(history=profile)
                    if before.stop > before.start:
                        query = Query(
                            fed[before], feedback[before], states[before.stop - 1], profile
                        )
                    after_skip = not positive[play - 1]
                    yield Case(
                        resumed(model, query),
                        tracks[play],
                        positive[play],
                        after_skip,
                        first + session,
                    )

    def starts(self, model: Bundle, profiles: ProfileLookup) -> Iterator[Case]:
        """Yield a case for each session's first play, if its listener has a profile."""
        history, firsts = _histories(model, profiles), self.sessions.offsets[:-1]
        targets = model.known(self.sessions.tracks[firsts])
        positive = is_positive(self.sessions.feedback[firsts]).tolist()
        for session in (
            range(len(firsts)) if self.opens is None else np.flatnonzero(self.opens).tolist()
        ):
            query = resumed(model, Query(history=history(self.listeners[session])))
            if query.is_start:
                yield Case(query, targets[session], positive[session], False, session)

    def _take(self, chosen: Array) -> "Holdout":
        listeners = [self.listeners[place] for place in chosen]
        opens = None if self.opens is None else self.opens[chosen]
        return Holdout(self.sessions.take(chosen), listeners, opens)


def _histories(model: Bundle, profiles: ProfileLookup) -> Callable[[str], History]:
    """A listener's sessions stand together, so only the last is remembered."""
    return lru_cache(maxsize=1)(lambda listener: model.history(profiles(listener)))


def _states(model: Bundle, offsets: Array, tracks: Array, feedback: Array) -> Array:
    """Return [plays, 2, D], as `Query.states` has them."""
    embedded, plays = model.vectors.embed(tracks), np.arange(len(tracks))
    listening, gated = (Sessions(offsets, plays, reading) for reading in readings(feedback))
    first = model.network.hidden_states(listening, embedded)
    second = model.network.hidden_states(gated, embedded) if gated.feedback.any() else first
    return np.stack([first, second], axis=1)
