"""A session in progress: each play costs one step of the network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypeAlias, Unpack

import numpy as np
from typing_extensions import TypedDict  # the kind that pydantic can describe

from seqrec_model.data.feedback import NO_DURATION, Flag, classify, is_positive
from seqrec_model.data.vocabulary import UNKNOWN
from seqrec_model.inference.bundle import Bundle
from seqrec_model.inference.decoding import Constraints, top_k
from seqrec_model.inference.query import Query, readings, resumed
from seqrec_model.inference.ranking import Ranking
from seqrec_model.inference.reasons import reason
from seqrec_model.inference.requests import Decoding, Play, checked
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
    reason: NotRequired[str]


class Answer(TypedDict):
    tracks: list[Track]
    unknown_tracks: list[str]
    personalized: bool
    """False if there was no known play to go on, or no table to look the `user_id` up in."""
    model_version: int | None
    """None for a folder that was never registered."""


class Filters(TypedDict, total=False):
    exclude: Sequence[str]
    genre: str | None
    max_per_artist: int | None
    repeats: bool | None
    explain: bool


@dataclass
class Session:
    """Get one from `Recommender.session`. It serves one listener, on one thread at a time."""

    model: Bundle
    offered: Callable[[], Array]
    """Marks the tracks that may be offered now."""
    query: Query
    version: int | None = None
    listener_ignored: bool = False
    state: Any = None
    unknown: tuple[str, ...] = ()

    def play(self, *plays: PlayLike) -> None:
        """Add plays: ids, or mappings such as `{"track_id": "t1", "skipped": True}`."""
        model, given = self.model, [checked(Play, play) for play in plays]
        tracks = model.catalogue.find([play.track_id for play in given], model.counts.plays)
        known = tracks != UNKNOWN
        strangers = (play.track_id for play, used in zip(given, known, strict=True) if not used)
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
        model, rules, query = (
            self.model,
            self._constraints(decoding),
            resumed(self.model, self.query),
        )
        if decoding.playlist:
            ranking, queries = self._play_on(query, decoding, rules)
        else:
            ranking = top_k(model, query, decoding.k, rules)
            queries = [query] * len(ranking.tracks)
        answer = self.describe(
            ranking, personalized=len(query.tracks) > 0 and not self.listener_ignored
        )
        if decoding.explain:
            for shown, track, before in zip(answer["tracks"], ranking.tracks, queries, strict=True):
                shown["reason"] = reason(model, before, track)
        return answer

    def describe(self, ranking: Ranking, *, personalized: bool) -> Answer:
        ids, titles, artists = (
            texts[ranking.tracks] for texts in self.model.catalogue.texts.values()
        )
        tracks = []
        for track_id, title, artist, score in zip(
            ids, titles, artists, np.exp(ranking.log_probs).tolist(), strict=True
        ):
            tracks.append(Track(track_id=track_id, score=float(f"{score:.5g}")))
            if title:
                tracks[-1]["title"] = title
            if artist:
                tracks[-1]["artist"] = artist
        return Answer(
            tracks=tracks,
            unknown_tracks=list(self.unknown),
            personalized=personalized,
            model_version=self.version,
        )

    def _advance(self, tracks: Array, feedback: Array) -> None:
        if not len(tracks):
            return
        model, before = self.model, self.query
        embedded = model.vectors.embed(tracks)
        states, self.state = model.network.advance(embedded, readings(feedback), self.state)
        played = np.append(before.tracks, tracks), np.append(before.feedback, feedback)
        self.query = Query(*played, states, before.history)

    def _constraints(self, decoding: Decoding) -> Constraints:
        catalogue, query = self.model.catalogue, self.query
        repeats = not decoding.playlist if decoding.repeats is None else decoding.repeats
        banned = [query.disliked() if repeats else query.tracks, query.history.disliked]
        if decoding.exclude:
            banned.append(catalogue.find_all(decoding.exclude))
        usual = PLAYLIST_PER_ARTIST if decoding.playlist else 0
        return Constraints(
            self.offered(),
            set(catalogue.with_other_ids(np.concatenate(banned)).tolist()),
            None if decoding.genre is None else catalogue.in_genre(decoding.genre),
            usual if decoding.max_per_artist is None else decoding.max_per_artist,
        )

    def _play_on(
        self, query: Query, decoding: Decoding, rules: Constraints
    ) -> tuple[Ranking, list[Query]]:
        """Return a playlist, and the query that each of its tracks was chosen for."""
        model, rng = self.model, np.random.default_rng(decoding.seed)
        future = replace(self, query=Query(history=query.history) if query.is_start else query)
        if query.is_start:
            future._advance(query.tracks, query.feedback)
        seeds = query.tracks[is_positive(query.feedback)][-10:]
        style = model.vectors.units(seeds).sum(0, keepdims=True) / np.float32(max(len(seeds), 1))
        tracks, log_probs, queries = [], [], []
        for _ in range(decoding.k):
            best = top_k(model, query, PLAYLIST_CHOICES, rules, together=False)
            if not len(best.tracks):
                break
            worth = best.log_probs + SEED_PULL * model.vectors.cosines(best.tracks, style)[:, 0]
            # The largest of these is a draw with chances in proportion to exp(worth / temperature).
            pick = (worth + decoding.temperature * rng.gumbel(size=len(worth))).argmax()
            chosen = best.tracks[pick : pick + 1]
            tracks.append(int(chosen[0]))
            log_probs.append(best.log_probs[pick])
            queries.append(query)
            rules.take(tracks[-1], int(model.catalogue.artists[tracks[-1]]))
            rules.banned.update(model.catalogue.with_other_ids(chosen).tolist())
            if len(query.tracks):  # with no known seed, the popular tracks it is
                future._advance(chosen, np.zeros(1, np.uint8))
                query = future.query._replace(queued=len(tracks))
        return Ranking(np.array(tracks, np.int32), np.array(log_probs)), queries


_FLAGS = [(name, flag.value) for name, flag in Flag.__members__.items()]
