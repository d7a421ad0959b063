"""From a hidden state to track probabilities, behind one interface.

Shapes: N targets of this process, D hidden size, U touched rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from seqrec_model.network.rows import Part, RowTable
from seqrec_model.runtime.arrays import Array

Backward = Callable[[Tensor], tuple[Tensor, list[Part]]]
"""From the loss's gradient by each target's log probability, to that by each hidden state [N, D]
and this process's parts of what `Output.gradients` takes."""


@dataclass(eq=False)
class Output(ABC):
    weight: RowTable
    bias: RowTable

    @abstractmethod
    def plan(self, targets: Array, mine: slice, rng: np.random.Generator) -> Any:
        """Work out on the CPU a step's indices, as a named tuple. This process scores `mine`."""

    @abstractmethod
    def score(self, hidden: Tensor, plan: Any) -> tuple[Tensor, Backward]:
        """Return the targets' log probabilities [N] as training sees them, and the way back."""

    @abstractmethod
    def touched(self, plan: Any) -> Tensor:
        """Return the rows [U] that the targets of all processes use."""

    @abstractmethod
    def gradients(self, plan: Any, *wholes: Tensor) -> list[Tensor]:
        """Return those rows' gradients: the weight's [U, D] and the bias's [U, 1]."""

    @abstractmethod
    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        """Return the exact k likeliest tracks for one state [D], and their log probabilities."""

    @abstractmethod
    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        """Return the exact log probabilities of some tracks for one state [D]."""
