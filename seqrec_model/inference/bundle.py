"""A whole model, in catalogue indices: the network, the blend, and the folder that holds them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqrec_model.blend.evidence import NO_HISTORY, History
from seqrec_model.blend.features import FROM_NETWORK, Pool, add_network_features, candidates
from seqrec_model.blend.ranker import Ranker, stored
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.data.folders import arrays_of, load_folder, record_of, save_folder, under
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.data.vocabulary import UNKNOWN, keys_of
from seqrec_model.network.network import Network
from seqrec_model.network.repeats import NextTrack
from seqrec_model.network.storage import load_network
from seqrec_model.runtime.arrays import Array

NOTHING = np.empty(0, np.int32)
ProfileLookup = Callable[[str], dict[str, Any] | None]


class Query(NamedTuple):
    tracks: Array
    """The session's known tracks, oldest first."""
    feedback: Array
    hidden: Array | None
    """The network's state after them; None if it knows none of them."""
    history: History = NO_HISTORY


class Ranking(NamedTuple):
    tracks: Array
    log_probs: Array


@dataclass(frozen=True)
class About:
    """What answering needs to know of the run that made the model."""

    as_of: str = ""
    blend_network: bool = True
    listen_seconds: float = 30.0


@dataclass(frozen=True, eq=False)
class Bundle:
    network: Network
    catalogue: Catalogue
    counts: Counts
    rows: Array
    """Each catalogue track's index in the network, or UNKNOWN."""
    neighbours: Neighbours | None = None
    ranker: Ranker | None = None
    """None where the blend is off or has stepped aside."""
    about: About = field(default_factory=About)

    @cached_property
    def network_tracks(self) -> Array:
        """Each network track's index in the catalogue."""
        return np.flatnonzero(self.rows != UNKNOWN).astype(np.int32)

    def next_track(self, query: Query) -> NextTrack | None:
        """Return the network's probabilities, by its own indices, if it knows any play."""
        if query.hidden is None:
            return None
        rows = self.rows[query.tracks]
        fed = rows != UNKNOWN
        return self.network.next_track(query.hidden, rows[fed], query.feedback[fed])

    def by_network(self, coming: NextTrack, k: int) -> Ranking:
        rows, log_probs = coming.top(k)
        return Ranking(self.network_tracks[rows], log_probs)

    def by_popularity(self, k: int) -> Ranking:
        tracks = self.counts.popular[:k]
        return Ranking(tracks, np.log((self.counts.positive[tracks] + 1) / self._total_popularity))

    def by_blend(self, query: Query) -> Ranking:
        assert self.ranker is not None
        pool = self.pool(query)
        log_probs = self.ranker.log_probs(pool.features)
        order = np.argsort(-log_probs, kind="stable")
        return Ranking(pool.tracks[order], log_probs[order])

    def pool(self, query: Query) -> Pool:
        assert self.neighbours is not None
        tracks, feedback, hidden, history = query
        if not self.about.blend_network:
            hidden = None
        best = NOTHING
        if hidden is not None:  # without the repeat head: the ranker has features for repeats
            best = self.network_tracks[self.network.output.top(hidden, FROM_NETWORK)[0]]
        pool = candidates(
            tracks, feedback, history, best, self.catalogue, self.counts, self.neighbours
        )
        if hidden is not None:
            known = np.flatnonzero(self.rows[pool.tracks] != UNKNOWN)
            rows, played = self.rows[pool.tracks[known]], self.rows[tracks]
            session = self.unit_embeddings(played[played != UNKNOWN][-10:])
            closeness = self.unit_embeddings(rows) @ np.stack([session[-1], session.mean(0)]).T
            add_network_features(
                pool, known, self.network.output.log_probs(hidden, rows), closeness
            )
        return pool

    def unit_embeddings(self, rows: Array | slice) -> Array:
        vectors = self.network.embedding.weight.numpy()[rows]
        unit: Array = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None]
        return unit

    @cached_property
    def _total_popularity(self) -> float:
        return float(self.counts.positive.sum(dtype=np.float64)) + len(self.counts.popular)

    def save(self, folder: Path, network_at: Path) -> None:
        """Make a folder to be copied: its network is links to where that is already saved."""
        (folder / "network").mkdir(parents=True)
        for file in network_at.iterdir():
            (folder / "network" / file.name).symlink_to(file.absolute())
        self.catalogue.save_labels(folder)
        arrays = {"rows": self.rows} | arrays_of(self.catalogue, "catalogue")
        arrays |= arrays_of(self.counts, "counts")
        weights, header = stored(self.ranker)
        if self.ranker is not None:
            arrays |= arrays_of(self.neighbours, "neighbours")
            arrays |= {f"ranker.{name}": weight for name, weight in weights.items()}
        fingerprint = self.network.vocabulary.fingerprint
        save_folder(folder, arrays, about=asdict(self.about), vocabulary=fingerprint, **header)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        arrays, header = load_folder(folder)
        network = load_network(folder / "network")
        network.vocabulary.require(header["vocabulary"], folder)
        ranker = Ranker.from_arrays(under("ranker", arrays), header)
        return cls(
            network,
            Catalogue.completed(Catalogue.load_labels(folder), under("catalogue", arrays)),
            record_of(Counts, "counts", arrays),
            arrays["rows"],
            record_of(Neighbours, "neighbours", arrays) if ranker else None,
            ranker,
            About(**header["about"]),
        )

    def known(self, keys: Array) -> Array:
        """Return the catalogue index of each track key, or UNKNOWN."""
        indices = self.catalogue.vocabulary.index(keys)
        return np.where(self.counts.plays[indices] > 0, indices, np.int32(UNKNOWN))

    def history(self, profile: dict[str, Any] | None) -> History:
        """Prepare a row of the profile table."""
        if profile is None:
            return NO_HISTORY
        keys, places = np.unique(keys_of(profile["track_ids"]), return_inverse=True)
        tracks = self.known(keys)  # in the keys' order, so sorted
        feedback, age = (np.array(profile[name], np.int32) for name in ("feedback", "age_minutes"))
        known = tracks != UNKNOWN
        kept = known[places]
        plays = (np.cumsum(known) - 1)[places[kept]]
        artists = self.catalogue.artists[tracks[known]]
        return History.of(tracks[known], artists, plays, feedback[kept], age[kept] / 1440)
