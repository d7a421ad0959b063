"""The model as programs use it: track ids in, track ids out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from seqrec_model.blend.evidence import NO_HISTORY, History
from seqrec_model.blend.steering import USUAL, steering
from seqrec_model.data import blocklist
from seqrec_model.data.catalogue import GENRES
from seqrec_model.data.ids import clean_id
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.errors import RequestError
from seqrec_model.inference.bundle import VERSION_FILE, Bundle, Listeners
from seqrec_model.inference.query import NOTHING, Query
from seqrec_model.inference.ranking import Ranking, next_track
from seqrec_model.inference.requests import (
    Decoding,
    Profile,
    Request,
    checked,
    checked_all,
    numbered,
)
from seqrec_model.inference.session import Answer, Filters, PlayLike, Session
from seqrec_model.runtime.arrays import Array


class Recommender:
    """Threads may share one. Each request is worked out alone, so none affects another."""

    def __init__(
        self,
        model: Bundle,
        listeners: Listeners | None = None,
        blocked: Callable[[], tuple[str, ...]] = tuple,
        version: int | None = None,
    ) -> None:
        self.model, self.listeners, self.blocked, self.version = model, listeners, blocked, version
        self._offered: tuple[tuple[str, ...], Array] = (), model.catalogue.available
        self._history = lru_cache(maxsize=256)(self._look_up)

    @classmethod
    def load(cls, folder: str | Path) -> "Recommender":
        folder, stamp = Path(folder), Path(folder, VERSION_FILE)
        model, blocked = Bundle.load(folder), blocklist.Blocklist.at(folder / blocklist.FILE)
        return cls(model, None, blocked, int(stamp.read_text()) if stamp.exists() else None)

    def profiles(self, user_id: str) -> dict[str, Any] | None:
        """Return a listener's row of the profile table, if they have one."""
        if self.listeners is None or self.listeners.forgotten(user_id):
            return None
        return self.listeners.rows(user_id)

    def session(
        self, *, user_id: str | None = None, profile: Mapping[str, Any] | Profile | None = None
    ) -> Session:
        """Start a session, for a listener in the profile table or one whose row is given."""
        history, ignored = NO_HISTORY, False
        if profile is not None:
            history = self.model.history(dict(checked(Profile, profile)))
        elif user_id is not None:
            name, ignored = clean_id(user_id), self.listeners is None
            if self.listeners and not self.listeners.forgotten(name):
                history = self._history(name)
        return Session(self.model, self.offered, Query(history=history), self.version, ignored)

    def answer(self, request: Mapping[str, Any] | Request) -> Answer:
        """Answer a request as the command line and the server take it."""
        asked = checked(Request, request)
        session = self.session(user_id=asked.user_id, profile=asked.profile)
        session.play(*asked.plays)
        return session.answer(asked)

    def answer_all(
        self, requests: Iterable[Mapping[str, Any] | Request], k: int = 20
    ) -> Iterator[Answer]:
        """Answer requests in order; `k` is for those that have none of their own."""
        for number, request in enumerate(checked_all(requests, k), start=1):
            with numbered(number):
                answer = self.answer(request)
            yield answer

    def recommend(
        self,
        plays: Sequence[PlayLike],
        k: int = 20,
        *,
        user_id: str | None = None,
        profile: Mapping[str, Any] | None = None,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Rank tracks for the play after these."""
        return self.answer(
            {"plays": plays, "k": k, "user_id": user_id, "profile": profile, **filters}
        )

    def playlist(
        self,
        plays: Sequence[PlayLike],
        length: int = 30,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        user_id: str | None = None,
        profile: Mapping[str, Any] | None = None,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Continue from seed tracks, feeding each chosen track back as the next play."""
        decoding = {"k": length, "playlist": True, "temperature": temperature, "seed": seed}
        return self.answer(
            {"plays": plays, "user_id": user_id, "profile": profile, **decoding, **filters}
        )

    def similar(self, track: str, k: int = 20) -> Answer:
        """Return the tracks with the closest vectors; the score is (1 + cosine) / 2."""
        model, session, k = self.model, self.session(), checked(Decoding, {"k": k}).k
        session.play(track)
        if not len(own := session.query.tracks):
            return session.describe(Ranking(NOTHING, np.empty(0)), personalized=False)
        cosines = np.where(self.offered(), model.vectors.cosines_to(own[0]), -np.inf)
        cosines[model.catalogue.with_other_ids(own)] = -np.inf
        k = min(k, int(np.isfinite(cosines).sum()))
        best = np.argpartition(-cosines, k)[:k]
        scores = np.log(((1 + cosines[best]) / 2).clip(1e-9, 1))
        return session.describe(Ranking(best, scores).best_first(), personalized=True)

    def genres(self, plays: Sequence[PlayLike], level: int = 1) -> dict[str, float]:
        """Return the network's probability of each genre for the next play, likeliest first."""
        if level not in (1, 2, 3):
            raise RequestError(f"The genre level is 1, 2 or 3, not {level}.")
        model, session = self.model, self.session()
        session.play(*checked(Request, {"plays": plays}).plays)
        chances = model.network.popularity / model.network.popularity.sum()
        if len((query := session.query).tracks):
            chances = np.exp(next_track(model, query).log_probs(np.arange(len(chances))))
        codes = model.catalogue.genres[model.network_tracks, level - 1]
        found, examples, places = np.unique(codes, return_index=True, return_inverse=True)
        names = (
            model.catalogue.labels[GENRES[level - 1]]
            .take(model.network_tracks[examples])
            .to_pylist()
        )
        played = model.catalogue.genres[query.tracks, level - 1]
        same = ((found[:, None] == played) & (played != UNKNOWN)).astype(np.float32)
        # A genre is moved by feedback as an artist is.
        moves = steering(
            found,
            np.full_like(played, -2),
            query.feedback,
            same,
            same,
            np.zeros(len(found), np.int64),
        )
        totals = np.bincount(places, chances) * np.exp(moves @ USUAL)
        totals = totals / totals.sum()
        if (found == UNKNOWN).all():
            raise RequestError(f"This model has no genre_{level}. Train it with --tracks.")
        return {names[i]: float(totals[i]) for i in np.argsort(-totals) if found[i] != UNKNOWN}

    def offered(self) -> Array:
        """Mark the catalogue's tracks that are available and, as of now, not blocked."""
        (seen, offered), blocked = self._offered, self.blocked()
        if blocked is not seen:
            catalogue = self.model.catalogue
            offered = catalogue.available.copy()
            offered[catalogue.with_other_ids(catalogue.find_all(list(blocked)))] = False
            self._offered = blocked, offered
        return offered

    def _look_up(self, user_id: str) -> History:
        assert self.listeners is not None
        return self.model.history((self.listeners.played or self.listeners.rows)(user_id))
