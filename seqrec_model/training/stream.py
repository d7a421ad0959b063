"""Read sessions from Parquet in shuffled batches, a bounded buffer at a time.

Every process reads the same stream and takes its share of each batch. So the shares are disjoint
and the steps equal, whatever the files' number and sizes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow.parquet as pq

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.runtime.arrays import Array

FINGERPRINT = b"seqrec.vocabulary"
"""The Parquet metadata key that names the vocabulary a file's indices refer to."""
BUFFER_PLAYS = 2_000_000


class RowGroup(NamedTuple):
    path: Path
    footer: pq.FileMetaData
    row_group: int
    plays: int
    share: float = 1.0
    """The share of its sessions to use."""


@dataclass(frozen=True, eq=False)
class Source:
    groups: list[RowGroup]
    catalogue: Vocabulary

    @classmethod
    def open(cls, paths: Sequence[Path], catalogue: Vocabulary) -> Self:
        groups = []
        for path in paths:
            footer = pq.read_metadata(path)
            catalogue.require(footer.metadata.get(FINGERPRINT, b"none").decode(), path)
            for number in range(footer.num_row_groups):
                if footer.row_group(number).num_rows:  # `tracks` is the first column
                    plays = footer.row_group(number).column(0).num_values
                    groups.append(RowGroup(path, footer, number, plays))
        return cls(groups, catalogue)

    @property
    def plays(self) -> int:
        return round(sum(group.plays * group.share for group in self.groups))

    def __add__(self, other: "Source") -> "Source":
        return Source(self.groups + other.groups, self.catalogue)

    def subsample(self, plays: float, rng: np.random.Generator) -> "Source":
        """Choose about this many plays, reading at most a fixed multiple of them."""
        chosen, held = [], 0
        for place in rng.permutation(len(self.groups)):
            if plays <= 0 or held >= max(8 * plays, BUFFER_PLAYS):
                break
            chosen.append(self.groups[place])
            held += chosen[-1].plays
        groups = [group._replace(share=min(1.0, plays / held)) for group in chosen]
        return Source(groups, self.catalogue)

    def buffers(self, vocabulary: Vocabulary, rng: np.random.Generator) -> Iterator[Sessions]:
        """Yield the sessions, numbered by `vocabulary` and without the tracks that it lacks."""
        indices = vocabulary.index(self.catalogue.keys)
        parts, held = [], 0
        for left, place in zip(
            range(len(self.groups))[::-1], rng.permutation(len(self.groups)), strict=True
        ):
            group = self.groups[place]
            with pq.ParquetFile(group.path, metadata=group.footer) as file:
                table = file.read_row_group(group.row_group, ["tracks", "feedback"], False)
            sessions = Sessions.from_arrow(table).renumber(indices)
            wanted = (sessions.lengths > 1) & (rng.random(len(sessions)) < group.share)
            parts.append(sessions.take(np.flatnonzero(wanted)))
            held += len(parts[-1].tracks)
            if held >= BUFFER_PLAYS or not left:
                yield Sessions.concatenate(parts)
                parts, held = [], 0

    def batches(
        self, vocabulary: Vocabulary, targets: int, rng: np.random.Generator
    ) -> Iterator[Sessions]:
        for sessions in self.buffers(vocabulary, rng):
            groups = by_length(sessions.lengths, targets, rng)
            for place in rng.permutation(len(groups)):
                yield sessions.take(groups[place])


def by_length(lengths: Array, targets: int, rng: np.random.Generator) -> list[Array]:
    """Group sessions of about one length, so that padding is rare, with up to `targets` each."""
    shuffled = rng.permutation(len(lengths))
    order = shuffled[np.argsort(-lengths[shuffled], kind="stable")]
    groups, start = [], 0
    while start < len(order):
        count = max(1, targets // int(lengths[order[start]] - 1))
        groups.append(order[start : start + count])
        start += count
    return groups
