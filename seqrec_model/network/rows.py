"""Big tables of which a step reads, and changes, only a few rows. Shapes: R rows, W width."""

from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array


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

    def emptied(self) -> "RowTable":
        return RowTable(torch.empty(0, self.weight.shape[1]), torch.empty(0))
