"""Big tables of which a step reads, and changes, only a few rows.

Shapes: R rows, W width, P uses of a row in a step of all processes together, U distinct rows used.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, grouping, run_offsets, run_starts

LONGEST_SUM = 4096
"""CUDA's `embedding_bag` adds a bag's rows one by one, and every target uses the tree's root."""


@dataclass(eq=False)
class RowTable:
    weight: Tensor
    """[R, W]"""
    squares: Tensor
    """[R] Summed squared gradients. Kept with the model: they tell a warm start what is settled."""

    FILES: ClassVar = stored_as("weight", "squares")

    @classmethod
    def of(cls, weight: Array) -> Self:
        rows = torch.from_numpy(weight).reshape(len(weight), -1)
        return cls(rows, torch.zeros(len(rows)))

    def inherit(self, parent: "RowTable", origin: Array) -> None:
        """Overwrite each row whose `origin` is not -1 with that row of the parent."""
        kept = np.flatnonzero(origin >= 0)
        for piece in np.array_split(kept, 1 + len(kept) // 100_000):  # no table-sized temporary
            rows, sources = torch.from_numpy(piece), torch.from_numpy(origin[piece]).long()
            self.weight[rows], self.squares[rows] = parent.weight[sources], parent.squares[sources]


class RowUses(NamedTuple):
    """A step's uses of a table, grouped by row. Built in the loader, so a GPU never waits."""

    touched: Tensor
    """[U] Sorted."""
    order: Tensor
    """[P] The uses, row by row."""
    offsets: Tensor
    """[U + 1] Where each touched row's uses start in `order`."""
    pieces: Tensor | None
    """The same offsets with more between them, if some row has over LONGEST_SUM uses."""
    piece_offsets: Tensor | None
    """[U + 1] Where each row's pieces start."""

    @classmethod
    def of(cls, rows: Array) -> Self:
        in_order, order = grouping(rows)
        starts = run_starts(in_order)
        offsets = run_offsets(starts)
        cuts: list[Tensor | None] = [None, None]
        if (longest := int(np.diff(offsets).max())) > LONGEST_SUM:
            starts[:: math.isqrt(longest)] = True
            pieces = run_offsets(starts)
            cuts = [torch.from_numpy(part) for part in (pieces, pieces.searchsorted(offsets))]
        touched = torch.from_numpy(in_order[offsets[:-1]])
        return cls(touched, torch.from_numpy(order), torch.from_numpy(offsets), *cuts)

    def sums(self, table: Tensor, sources: Tensor, weights: Tensor | None = None) -> Tensor:
        """Add up `weights * table[sources]`, both [P] and in `order`, for each touched row."""
        if self.pieces is None or self.piece_offsets is None:
            return weighted_sums(table, sources, self.offsets, weights)
        by_piece = weighted_sums(table, sources, self.pieces, weights)
        pieces = torch.arange(len(by_piece), device=table.device)
        return weighted_sums(by_piece, pieces, self.piece_offsets)


class Part(NamedTuple):
    """One process's rows of a tensor that all of them add up."""

    values: Tensor
    start: int = 0
    total: int = 0
    """The whole tensor's rows; 0 if this has them all."""

    @property
    def shape(self) -> torch.Size:
        """Of the whole tensor."""
        return torch.Size([self.total or len(self.values), *self.values.shape[1:]])


def weighted_sums(
    table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Sum `weights * table[rows]` between each pair of offsets, without forming those rows."""
    return F.embedding_bag(
        rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
