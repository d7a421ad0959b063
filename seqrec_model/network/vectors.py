"""A vector for every track of a catalogue, whether or not the network was trained on it.

An artist's or a genre's *row* is the mean of its trained tracks' embeddings. A track that was never
played gets the sum of its artist's and genres' rows; one that was, its neighbours' mean as well.

Shapes: C catalogue tracks, V of them in the network, X vectors for the others, D width.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from seqrec_model.data.catalogue import Catalogue
from seqrec_model.data.folders import stored_as
from seqrec_model.data.neighbours import COUNT_OF, NEAR, Neighbours
from seqrec_model.network.network import EMBEDDING_NORM
from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.runtime.maths import fetch_row

ARTIST_WEIGHT = 0.8
"""Of the artist's row in a track's first embedding, beside 1 for what it was played with."""
GENRE_WEIGHT = 0.15
"""Of each level's row, beside 1 for the artist's."""
OWN_WEIGHT = 0.1
"""Of a random direction per artist, which keeps a new artist's tracks together."""


@dataclass(frozen=True, eq=False)
class TrackVectors:
    trained: Array
    """[V, D] The network's embeddings."""
    derived: Array
    """[X, D] Unplayed tracks with the same artist and genres share one."""
    places: Array
    """[C] Each track's row in the two, end to end."""

    FILES: ClassVar = stored_as("derived", "places")

    @classmethod
    def of(
        cls, trained: Array, rows: Array, catalogue: Catalogue, neighbours: Neighbours | None
    ) -> Self:
        """`rows` has each track's index in the network, or -1."""
        others, inside = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        labels = np.column_stack([catalogue.artists, catalogue.genres])
        played = np.diff(neighbours.offsets)[others] > 0 if neighbours else False
        kinds = np.column_stack([labels[others], np.where(played, others, -1)])
        kinds, firsts, shared = np.unique(kinds, axis=0, return_index=True, return_inverse=True)

        derived = np.zeros((len(kinds), trained.shape[1]), np.float32)
        for level in range(labels.shape[1]):
            codes, wanted = np.unique(kinds[:, level], return_inverse=True)
            table = label_rows(trained, labels[inside, level], codes)
            if level == 0:
                own = np.random.default_rng(0).standard_normal(table.shape, np.float32)
                table += OWN_WEIGHT * unit(own)
            derived += table[wanted] * (GENRE_WEIGHT if level else 1)
        if neighbours is not None:
            n = neighbours
            derived += unit(_around(others[firsts], n.offsets, n.tracks, n.counts, rows, trained))
        places = rows.copy()
        places[others] = len(trained) + shared
        return cls(trained, EMBEDDING_NORM * unit(derived), places)

    def embed(self, tracks: Array) -> Array:
        """Return what the network reads for each track."""
        return _gather(self.places[tracks], self.trained, self.derived, False)

    def units(self, tracks: Array) -> Array:
        return _gather(self.places[tracks], self.trained, self.derived, True)

    def cosines(self, tracks: Array, directions: Array) -> Array:
        """Return [tracks, directions] for unit `directions`, without gathering the vectors."""
        return _cosines(self.places[tracks], self.trained, self.derived, directions)

    def cosines_to(self, track: int) -> Array:
        """Return [C]."""
        direction = self.units(np.array([track]))[0]
        products = np.append(self.trained @ direction, self.derived @ direction)
        cosines: Array = (products / self._lengths)[self.places]
        return cosines

    @cached_property
    def _lengths(self) -> Array:
        squares = [np.einsum("ij,ij->i", table, table) for table in (self.trained, self.derived)]
        lengths: Array = np.sqrt(np.concatenate(squares) + 1e-12)
        return lengths


def with_labels(vectors: Array, artists: Array, genres: Array) -> None:
    """Move unit vectors, in place, toward the rows of their artists and genres."""
    labels = [artists, *genres.T]
    tables = [label_rows(vectors, codes, np.arange(codes.max() + 1)) for codes in labels]
    weights = ARTIST_WEIGHT * np.array([1, *[GENRE_WEIGHT] * genres.shape[1]], np.float32)
    for start in range(0, len(vectors), 65_536):  # no table-sized temporary
        piece = vectors[start : start + 65_536]
        for codes, table, weight in zip(labels, tables, weights, strict=True):
            own = codes[start : start + 65_536]
            piece[own >= 0] += weight * table[own[own >= 0]]
        piece[:] = unit(piece)


def unit(vectors: Array) -> Array:
    """Scale rows to length 1. A zero row stays zero."""
    scaled: Array = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None]
    return scaled


def label_rows(vectors: Array, labels: Array, wanted: Array) -> Array:
    """Return the unit mean of the vectors with each of the sorted `wanted` labels; -1 is none."""
    slots = np.full(max(labels.max(initial=0), wanted.max(initial=0)) + 2, -1)
    slots[wanted] = np.arange(len(wanted))
    slots[-1] = -1
    return unit(_sums(vectors, slots[labels], len(wanted)))


@compiled
def _sums(vectors: Array, slots: Array, count: int) -> Array:
    sums = np.zeros((count, vectors.shape[1]), np.float32)
    for row in np.flatnonzero(slots >= 0):
        for column in range(vectors.shape[1]):
            sums[slots[row], column] += vectors[row, column]
    return sums


@compiled
def _around(
    tracks: Array, offsets: Array, neighbours: Array, counts: Array, rows: Array, trained: Array
) -> Array:
    sums = np.zeros((len(tracks), trained.shape[1]), np.float32)
    for place, track in enumerate(tracks):
        for entry in range(offsets[track], offsets[track + 1]):
            row, weight = rows[neighbours[entry]], COUNT_OF[counts[entry, NEAR]]
            for column in range(trained.shape[1] if row >= 0 else 0):
                sums[place, column] += weight * trained[row, column]
    return sums


@compiled
def _dot(one: Array, other: Array) -> float:
    total = np.float32(0)
    for column in range(len(one)):
        total += one[column] * other[column]
    return total  # type: ignore[return-value]


@compiled
def _gather(places: Array, trained: Array, derived: Array, scaled: bool) -> Array:
    vectors = np.empty((len(places), trained.shape[1]), np.float32)
    for row, place in enumerate(places):
        vector = trained[place] if place < len(trained) else derived[place - len(trained)]
        scale = np.float32(1 / np.sqrt(_dot(vector, vector) + 1e-12) if scaled else 1)
        for column in range(len(vector)):
            vectors[row, column] = vector[column] * scale
    return vectors


@compiled
def _cosines(places: Array, trained: Array, derived: Array, directions: Array) -> Array:
    cosines = np.empty((len(places), len(directions)), np.float32)
    for row, place in enumerate(places):
        fetch_row(trained, min(places[min(row + 4, len(places) - 1)], len(trained) - 1))
        vector = trained[place] if place < len(trained) else derived[place - len(trained)]
        scale = 1 / np.sqrt(_dot(vector, vector) + 1e-12)
        for column in range(len(directions)):
            cosines[row, column] = _dot(vector, directions[column]) * scale
    return cosines
