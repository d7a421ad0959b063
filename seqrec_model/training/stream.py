"""Read sessions from Parquet, a bounded buffer at a time.

A buffer's row groups are dealt out to the ranks, and each reads only its own.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow.parquet as pq

from seqrec_model.data.key_index import KeyIndex
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.runtime.arrays import offsets_of, run_offsets, run_starts

FINGERPRINT = b"seqrec.vocabulary"
"""Files of format 1 have indices in place of keys. This metadata names their vocabulary."""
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
            if fingerprint := footer.metadata.get(FINGERPRINT):
                catalogue.require(fingerprint.decode(), path)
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

    def buffers(
        self,
        vocabulary: Vocabulary,
        rng: np.random.Generator,
        plays: int = BUFFER_PLAYS,
        rank: int = 0,
        ranks: int = 1,
    ) -> Iterator[list[Sessions]]:
        """Yield this rank's parts of each buffer of about so many plays, in a random order.

        Sessions are numbered by `vocabulary`, and are without the tracks that it lacks.
        """
        index = KeyIndex(vocabulary.keys)
        groups = [self.groups[place] for place in rng.permutation(len(self.groups))]
        seeds = rng.integers(2**63, size=len(groups))
        before = offsets_of(np.array([round(group.plays * group.share) for group in groups], int))
        count = max(round(before[-1] / plays), 1)  # of equal size, so that none is a stub
        for start, end in pairwise(
            run_offsets(run_starts(before[:-1] * count // (before[-1] + 1)))
        ):
            yield [self._read(groups[n], index, seeds[n]) for n in range(start + rank, end, ranks)]

    def _read(self, group: RowGroup, index: KeyIndex, seed: int) -> Sessions:
        with pq.ParquetFile(group.path, metadata=group.footer) as file:
            table = file.read_row_group(group.row_group, ["tracks", "feedback"], False)
        sessions = Sessions.from_arrow(table)
        indexed = FINGERPRINT in group.footer.metadata
        keys = self.catalogue.keys[sessions.tracks] if indexed else sessions.tracks
        sessions = sessions.renumbered(index(keys))
        drawn = np.random.default_rng(seed).random(len(sessions)) < group.share
        wanted = (sessions.lengths > 1) & drawn
        return sessions if wanted.all() else sessions.take(np.flatnonzero(wanted))


def read_ahead(buffers: Iterator[list[Sessions]]) -> Iterator[list[Sessions]]:
    """Read the next buffer on another thread while this one is used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, buffers, None)
        while (parts := coming.result()) is not None:
            coming = reader.submit(next, buffers, None)
            yield parts
