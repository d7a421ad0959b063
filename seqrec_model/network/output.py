"""From a hidden state [D] to track probabilities, behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from seqrec_model.network.rows import RowTable
from seqrec_model.runtime.arrays import Array


@dataclass(eq=False)
class Output(ABC):
    weight: RowTable
    bias: RowTable

    @abstractmethod
    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        """Return the exact k likeliest tracks for one state [D], and their log probabilities."""

    @abstractmethod
    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        """Return the exact log probabilities of some tracks for one state [D]."""
