"""Every track that a model can name: its id and, where known, its title, artist and genres."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec_model.data.folders import stored_as
from seqrec_model.data.texts import Texts
from seqrec_model.data.vocabulary import UNKNOWN, Vocabulary, keys_of
from seqrec_model.errors import RequestError
from seqrec_model.runtime.arrays import Array, run_starts, spans

GENRES = ("genre_1", "genre_2", "genre_3")
LABELS = ("title", "artist", *GENRES)
FILE = "tracks.arrow"


@dataclass(frozen=True, eq=False)
class Catalogue:
    labels: pa.RecordBatch
    """`track_id` and LABELS, in the order of the keys."""
    keys: Array
    artists: Array
    """A code per track, -1 for none."""
    genres: Array
    """[tracks, 3] A code per level, -1 for none."""
    name_keys: Array
    """The sorted keys of "artist - title", and in `named` the track that each stands for."""
    named: Array
    songs: Array
    """Where each track's name first stands in `name_keys`, or -1. A song's ids share it."""
    available: Array
    """Whether it may be offered."""
    following: Array
    """The next track on its album, or -1."""

    FILES: ClassVar = stored_as(
        "keys", "artists", "genres", "name_keys", "named", "songs", "available", "following"
    )

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """Build from a table that is sorted by `key`, with `track_id` and LABELS.

        It may also have `available`, and `album` with `track_number`.
        """
        labels = table.select(["track_id", *LABELS]).combine_chunks().to_batches()[0]
        artists, *genres = (_codes(labels[name]) for name in LABELS[1:])
        names = pc.binary_join_element_wise(labels["artist"], labels["title"], " - ")
        named = np.flatnonzero(names.is_valid().to_numpy(zero_copy_only=False)).astype(np.int32)
        name_keys = keys_of(map(_fold, names.drop_null().to_pylist()))
        order = np.argsort(name_keys, kind="stable")
        arrays = {"keys": table["key"].to_numpy().copy(), "artists": artists}
        arrays |= {"name_keys": name_keys[order], "named": named[order]}
        if "available" in table.column_names:
            arrays["available"] = table["available"].to_numpy().copy()
        if "album" in table.column_names:
            arrays["following"] = _following(table, artists)
        return cls.completed(labels, arrays | {"genres": np.column_stack(genres)})

    @classmethod
    def completed(cls, labels: pa.RecordBatch, arrays: dict[str, Array]) -> Self:
        """Supply the arrays that format 1, or a table with few columns, does not have."""
        arrays, name_keys = dict(arrays), arrays["name_keys"]
        if "songs" not in arrays:
            arrays["songs"] = np.full(len(labels), -1, np.int32)
            arrays["songs"][arrays["named"]] = name_keys.searchsorted(name_keys)
        if "available" not in arrays:
            arrays["available"] = np.ones(len(labels), bool)
        if "following" not in arrays:
            arrays["following"] = np.full(len(labels), -1, np.int32)
        return cls(labels, **arrays)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys)

    @cached_property
    def texts(self) -> dict[str, Texts]:
        """The labels that an answer shows."""
        names = "track_id", "title", "artist"
        return {name: Texts(self.labels[name].cast(pa.string())) for name in names}

    def find(self, names: list[str], plays: Array) -> Array:
        """Return the index of each id or "artist - title", or UNKNOWN.

        Of several tracks with one name, the one with the most `plays` is taken.
        """
        indices = self.vocabulary.index(keys_of(names))
        for place in np.flatnonzero(indices == UNKNOWN) if len(self.named) else ():
            if len(tracks := self._called([names[place]])):
                indices[place] = tracks[plays[tracks].argmax()]
        return indices

    def find_all(self, names: list[str]) -> Array:
        """Return every track that has one of these as its id or as its "artist - title"."""
        indices = self.vocabulary.index(keys_of(names))
        others = [names[place] for place in np.flatnonzero(indices == UNKNOWN)]
        return np.append(indices[indices != UNKNOWN], self._called(others))

    def with_other_ids(self, tracks: Array) -> Array:
        """Add the tracks with the artist and title of any of these: one song, several ids."""
        starts = self.songs[tracks]
        starts = starts[starts >= 0]
        if not len(starts):
            return tracks
        ends = self.name_keys.searchsorted(self.name_keys[starts], "right")
        return np.append(tracks, self.named[spans(starts, ends - starts)])

    def album_places(self) -> Array:
        """Return each track's place on its album, from 0. So is that of a track on none."""
        places = np.zeros(len(self), np.int32)
        firsts = self.following >= 0
        firsts[self.following[firsts]] = False
        tracks = np.flatnonzero(firsts)
        while len(tracks := tracks[self.following[tracks] >= 0]):
            places[self.following[tracks]] = places[tracks] + 1
            tracks = self.following[tracks]
        return places

    def _called(self, names: list[str]) -> Array:
        keys = keys_of(map(_fold, names))
        starts, ends = self.name_keys.searchsorted(keys), self.name_keys.searchsorted(keys, "right")
        return self.named[spans(starts, ends - starts)]

    def in_genre(self, genre: str) -> Array:
        """Return the tracks that have this genre at any level, whatever its letter case."""
        found = np.zeros(len(self), bool)
        for level, codes in enumerate(self._genre_codes):
            for code in codes.get(genre.strip().lower(), ()):
                found |= self.genres[:, level] == code
        if not found.any():
            known = sorted(self.labels[GENRES[0]].unique().drop_null().to_pylist())
            hint = (
                f"Top-level genres: {', '.join(known[:40])}." if known else "This model has none."
            )
            raise RequestError(f"No track has the genre {genre!r}. {hint}")
        return np.flatnonzero(found).astype(np.int32)

    @cached_property
    def _genre_codes(self) -> list[dict[str, list[int]]]:
        """For each level, the codes of each name in lower case."""
        levels: list[dict[str, list[int]]] = [{} for _ in GENRES]
        for codes, level in zip(levels, GENRES, strict=True):
            for code, name in enumerate(self.labels[level].dictionary_encode().dictionary):
                codes.setdefault(name.as_py().lower(), []).append(code)
        return levels

    def save_labels(self, folder: Path) -> None:
        with pa.ipc.new_file(str(folder / FILE), self.labels.schema) as writer:
            writer.write_batch(self.labels)

    @staticmethod
    def load_labels(folder: Path) -> pa.RecordBatch:
        return pa.ipc.open_file(pa.memory_map(str(folder / FILE))).get_batch(0)


def _codes(column: pa.Array) -> Array:
    return np.array(column.dictionary_encode().indices.fill_null(-1), np.int32)


def _following(table: pa.Table, artists: Array) -> Array:
    """Albums of different artists may share a name, so an album is one artist's."""
    albums = _codes(table["album"].combine_chunks())
    numbers = table["track_number"].fill_null(-1).to_numpy()
    placed = np.flatnonzero((albums >= 0) & (numbers >= 0))
    order = placed[np.lexsort((numbers[placed], albums[placed], artists[placed]))]
    goes_on = ~run_starts(artists[order], albums[order])[1:]
    following = np.full(len(table), -1, np.int32)
    following[order[:-1][goes_on]] = order[1:][goes_on]
    return following


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
