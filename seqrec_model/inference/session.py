"""A session in progress: each play costs one step of the network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypeAlias, TypedDict, Unpack

import numpy as np

from seqrec_model.blend.evidence import History
from seqrec_model.data.feedback import NO_DURATION, Feedback, Flag, classify, is_positive
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import NOTHING, Bundle, Query, Ranking
from seqrec_model.inference.decoding import Constraints, top_k
from seqrec_model.inference.requests import Decoding, Play, checked
from seqrec_model.network.encoder import State
from seqrec_model.runtime.arrays import Array

PLAYLIST_PER_ARTIST = 3
PLAYLIST_CHOICES = 50
"""A playlist takes each track from this many of the best."""
SEED_PULL = 3.0
"""Added to a log probability per unit of cosine to the seeds, or playlists drift to the hits."""

PlayLike: TypeAlias = str | Mapping[str, Any] | Play


class Track(TypedDict):
    track_id: str
    score: float
    title: NotRequired[str]
    artist: NotRequired[str]


class Answer(TypedDict):
    tracks: list[Track]
    unknown_tracks: list[str]
    personalized: bool
    """False when no track of the session was known, and the answer is the popular tracks."""


class Filters(TypedDict, total=False):
    exclude: Sequence[str]
    genre: str | None
    max_per_artist: int | None
    repeats: bool | None


@dataclass
class Session:
    """Get one from `Recommender.session`. It serves one listener, on one thread at a time."""

    model: Bundle
    query: Query
    state: State | None = None
    unknown: tuple[str, ...] = ()
    offered: Callable[[], Array] | None = None

    @classmethod
    def start(cls, model: Bundle, history: History, offered: Callable[[], Array]) -> "Session":
        return cls(model, Query(NOTHING, np.empty(0, np.uint8), None, history), offered=offered)

    def play(self, *plays: PlayLike) -> None:
        """Add plays: ids, or mappings such as `{"track_id": "t1", "skipped": True}`."""
        model, given = self.model, [checked(Play, play) for play in plays]
        tracks = model.catalogue.find([play.track_id for play in given], model.counts.plays)
        known = tracks != UNKNOWN
        # Without the blend, a track too rare for the network tells it nothing, but can be banned.
        of_use = known if model.ranker else known & (model.rows[tracks] != UNKNOWN)
        strangers = (play.track_id for play, used in zip(given, of_use, strict=True) if not used)
        self.unknown = tuple(dict.fromkeys((*self.unknown, *strangers)))
        ms = np.array([NO_DURATION if play.ms_played is None else play.ms_played for play in given])
        flags = [sum(bit for name, bit in _FLAGS if getattr(play, name)) for play in given]
        feedback = classify(ms, np.array(flags, np.uint8), model.about.listen_seconds)
        self._advance(tracks[known], feedback[known])

    def recommend(self, k: int = 20, **filters: Unpack[Filters]) -> Answer:
        """Rank tracks for the next play."""
        return self.answer(checked(Decoding, {"k": k, **filters}))

    def playlist(
        self,
        length: int = 30,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Continue the session, without changing it."""
        decoding = {"k": length, "playlist": True, "temperature": temperature, "seed": seed}
        return self.answer(checked(Decoding, {**decoding, **filters}))

    def answer(self, decoding: Decoding) -> Answer:
        rules = self._constraints(decoding)
        if decoding.playlist:
            return self.describe(self._play_on(decoding, rules))
        return self.describe(top_k(self.model, self.query, decoding.k, rules))

    def describe(self, ranking: Ranking) -> Answer:
        labels = self.model.catalogue.labels.select(["track_id", "title", "artist"])
        ids, titles, artists = labels.take(ranking.tracks).to_pydict().values()
        tracks = []
        for track_id, title, artist, score in zip(
            ids, titles, artists, np.exp(ranking.log_probs).tolist(), strict=True
        ):
            tracks.append(Track(track_id=track_id, score=float(f"{score:.5g}")))
            if title is not None:
                tracks[-1]["title"] = title
            if artist is not None:
                tracks[-1]["artist"] = artist
        return Answer(tracks=tracks, unknown_tracks=list(self.unknown), personalized=self._personal)

    @property
    def _personal(self) -> bool:
        return len(self.query.tracks) > 0 if self.model.ranker else self.query.hidden is not None

    def _advance(self, tracks: Array, feedback: Array) -> None:
        before, rows = self.query, self.model.rows[tracks]
        hidden, fed = before.hidden, rows != UNKNOWN
        if fed.any():
            hidden, self.state = self.model.network.advance(rows[fed], feedback[fed], self.state)
        played = np.append(before.tracks, tracks), np.append(before.feedback, feedback)
        self.query = Query(*played, hidden, before.history)

    def _constraints(self, decoding: Decoding) -> Constraints:
        model, (tracks, feedback, *_) = self.model, self.query
        repeats = not decoding.playlist if decoding.repeats is None else decoding.repeats
        banned = set((tracks[feedback == Feedback.DELETE.value] if repeats else tracks).tolist())
        if not repeats:
            banned.update(model.catalogue.with_other_ids(tracks).tolist())
        banned.update(self.query.history.deleted.tolist())
        if decoding.exclude:
            banned.update(model.catalogue.find_all(decoding.exclude).tolist())
        banned = set(model.catalogue.with_other_ids(np.array(list(banned), int)).tolist())
        if self.offered:
            banned.update(np.flatnonzero(~self.offered()).tolist())
        among = None if decoding.genre is None else model.catalogue.in_genre(decoding.genre)
        usual = PLAYLIST_PER_ARTIST if decoding.playlist else 0
        return Constraints(
            banned, among, usual if decoding.max_per_artist is None else decoding.max_per_artist
        )

    def _play_on(self, decoding: Decoding, rules: Constraints) -> Ranking:
        future, rng = replace(self), np.random.default_rng(decoding.seed)
        model, tracks, log_probs = self.model, [], []
        seeds = model.rows[self.query.tracks[is_positive(self.query.feedback)]]
        seeds = seeds[seeds != UNKNOWN][-10:]
        style = model.unit_embeddings(seeds).sum(0) / max(len(seeds), 1)
        for _ in range(decoding.k):
            best = top_k(model, future.query, PLAYLIST_CHOICES, rules, together=False)
            if not len(best.tracks):
                break
            rows = model.rows[best.tracks]
            closeness = np.where(rows != UNKNOWN, model.unit_embeddings(rows) @ style, 0)
            worth = best.log_probs + SEED_PULL * closeness
            # The largest of these is a draw with chances in proportion to exp(worth / temperature).
            pick = (worth + decoding.temperature * rng.gumbel(size=len(worth))).argmax()
            tracks.append(int(best.tracks[pick]))
            log_probs.append(best.log_probs[pick])
            rules.take(tracks[-1], int(model.catalogue.artists[tracks[-1]]))
            chosen = best.tracks[pick : pick + 1]
            rules.banned.update(model.catalogue.with_other_ids(chosen).tolist())
            if self._personal:  # with no known seed, the popular tracks it is
                future._advance(chosen, np.zeros(1, np.uint8))
        return Ranking(np.array(tracks, np.int32), np.array(log_probs))


_FLAGS = [(name, flag.value) for name, flag in Flag.__members__.items()]
