"""Big tables of which a step reads, and changes, only a few rows.

Shapes: R rows, W width, P uses of a row in this process's share of a step, U distinct rows that
all processes together use in the step.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.arrays import Array, grouping, offsets_of, run_offsets, run_starts


@dataclass(eq=False)
class RowTable:
    weight: Tensor
    """[R, W]"""
    squares: Tensor
    """[R] Summed squared gradients. Kept with the model: they tell a warm start what is settled."""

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
    """[U] Sorted, and the same in every process."""
    order: Tensor
    """[P] The uses, row by row."""
    offsets: Tensor
    """[U + 1] Where each touched row's uses start in `order`."""

    @classmethod
    def of(cls, rows: Array, everyones: Array | None = None) -> Self:
        """Group `rows` [P]; `everyones` has the rows of all processes, if there are several."""
        in_order, order = grouping(rows)
        offsets = run_offsets(run_starts(in_order))
        touched = in_order[offsets[:-1]]
        if everyones is not None:
            everyones = np.sort(everyones)
            mine, touched = touched, everyones[run_starts(everyones)].astype(np.int64)
            counts = np.zeros(len(touched), np.int64)
            counts[np.searchsorted(touched, mine)] = np.diff(offsets)
            offsets = offsets_of(counts)
        return cls(*map(torch.from_numpy, (touched, order, offsets)))


def weighted_sums(
    table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Sum `weights * table[rows]` between each pair of offsets, without forming those rows."""
    return F.embedding_bag(
        rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
