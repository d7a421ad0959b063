"""A whole model, in catalogue indices: the network, the blend, and the folder that holds them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from seqrec_model.blend.evidence import NO_HISTORY, History
from seqrec_model.blend.ranker import Ranker, stored
from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.counts import Counts
from seqrec_model.data.feedback import standing_dislikes
from seqrec_model.data.folders import arrays_of, load_folder, record_of, save_folder, under
from seqrec_model.data.neighbours import Neighbours
from seqrec_model.data.played import Played
from seqrec_model.data.vocabulary import UNKNOWN, keys_of
from seqrec_model.network.network import Network
from seqrec_model.network.storage import load_network
from seqrec_model.network.vectors import TrackVectors
from seqrec_model.runtime.arrays import Array

VERSION_FILE = "version.txt"
"""In a registered model's folder, the number of its version."""
ProfileLookup = Callable[[str], dict[str, Any] | Played | None]


class Listeners(NamedTuple):
    """The profile table beside a model. Each part takes a `user_id`."""

    rows: Callable[[str], dict[str, Any] | None]
    played: Callable[[str], Played | None] | None = None
    """A faster way to the same."""
    forgotten: Callable[[str], bool] = lambda user_id: False

    def profile(self, user_id: str) -> dict[str, Any] | Played | None:
        """Look a listener up in the fastest way there is."""
        return None if self.forgotten(user_id) else (self.played or self.rows)(user_id)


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
    vectors: TrackVectors
    neighbours: Neighbours | None = None
    ranker: Ranker | None = None
    """The blend's or, where that is off, the network's head. None if it has stepped aside."""
    about: About = field(default_factory=About)

    @classmethod
    def of(
        cls,
        network: Network,
        catalogue: Catalogue,
        counts: Counts,
        neighbours: Neighbours,
        about: About,
    ) -> Self:
        rows = network.vocabulary.index(catalogue.keys)
        vectors = TrackVectors.of(network.embedding.weight.numpy(), rows, catalogue, neighbours)
        return cls(network, catalogue, counts, rows, vectors, neighbours, None, about)

    @property
    def blends(self) -> bool:
        return self.ranker is not None and "neighbours" in self.ranker.groups

    @cached_property
    def network_tracks(self) -> Array:
        """Each network track's index in the catalogue."""
        return np.flatnonzero(self.rows != UNKNOWN).astype(np.int32)

    @cached_property
    def total_popularity(self) -> float:
        return float(self.counts.positive.sum(dtype=np.float64)) + len(self.counts.popular)

    def save(self, folder: Path, network_at: Path) -> None:
        """Make a folder to be copied: its network is links to where that is already saved."""
        (folder / "network").mkdir(parents=True)
        for file in network_at.iterdir():
            (folder / "network" / file.name).symlink_to(file.absolute())
        self.catalogue.save_labels(folder)
        weights, header = stored(self.ranker)
        arrays = {"rows": self.rows} | {f"ranker.{name}": value for name, value in weights.items()}
        for name in ("catalogue", "counts", "vectors", *["neighbours"] * self.blends):
            arrays |= arrays_of(getattr(self, name), name)
        fingerprint = self.network.vocabulary.fingerprint
        save_folder(folder, arrays, about=asdict(self.about), vocabulary=fingerprint, **header)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays, header = load_folder(folder)
        network = load_network(folder / "network")
        network.vocabulary.require(header["vocabulary"], folder)
        catalogue = Catalogue.completed(Catalogue.load_labels(folder), under("catalogue", arrays))
        has_neighbours = "neighbours.tracks" in arrays
        neighbours = record_of(Neighbours, "neighbours", arrays) if has_neighbours else None
        rows, trained = arrays["rows"], network.embedding.weight.numpy()
        if header["format"] > 1:
            vectors = record_of(TrackVectors, "vectors", arrays, trained=trained)
        else:
            vectors = TrackVectors.of(trained, rows, catalogue, neighbours)
        counts = Counts(**under("counts", arrays))
        ranker = Ranker.from_arrays(under("ranker", arrays), header)
        return cls(
            network, catalogue, counts, rows, vectors, neighbours, ranker, About(**header["about"])
        )

    def known(self, keys: Array) -> Array:
        """Return the catalogue index of each track key, or UNKNOWN."""
        indices = self.catalogue.vocabulary.index(keys)
        return np.where(self._knows(indices), indices, np.int32(UNKNOWN))

    def history(self, profile: Mapping[str, Any] | Played | None) -> History:
        """Prepare a row of the profile table."""
        if profile is None:
            return NO_HISTORY
        tracks, feedback, age, disliked = (
            profile if isinstance(profile, Played) else self._played(profile)
        )
        kept, artists = self._knows(tracks), self.catalogue.artists
        return History.of(
            tracks[kept], feedback[kept], age[kept] / 1440, disliked[self._knows(disliked)], artists
        )

    def _played(self, profile: Mapping[str, Any]) -> Played:
        index = self.catalogue.vocabulary.index
        keys, places = np.unique(keys_of(profile["track_ids"]), return_inverse=True)
        tracks, feedback = index(keys)[places], np.array(profile["feedback"], np.uint8)
        names = profile.get("disliked")
        disliked = standing_dislikes(tracks, feedback) if names is None else index(keys_of(names))
        return Played(tracks, feedback, np.array(profile["age_minutes"], np.int32), disliked)

    def _knows(self, tracks: Array) -> Array:
        known: Array = (self.counts.plays[tracks] > 0) | self.catalogue.available[tracks]
        known &= tracks != UNKNOWN
        return known
