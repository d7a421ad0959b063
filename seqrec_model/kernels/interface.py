"""What a device's kernels do. `plain` defines the results, and the others are tested against it.

Shapes: N targets, D width, K branches on the longest path, R rows of a table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn


class Uses(NamedTuple):
    """A table's gradient: row `rows[k, n]` gets `scales[k, n] * vectors[n]`. Row -1 is padding."""

    rows: Tensor
    """[K, N] int32"""
    scales: Tensor
    """[K, N] float32"""
    vectors: Tensor
    """[N, D]"""


class Walked(NamedTuple):
    log_probs: Tensor
    """[N]"""
    by_hidden: Tensor
    """[N, D] Their gradient by the hidden states."""
    nodes: Tensor
    """[K, N] From the leaf upward, and -1 past the root."""
    slopes: Tensor
    """[K, N] Their gradient by each node's logit."""


class Paths(NamedTuple):
    """The part of a tree that walking up it needs."""

    weight: Tensor
    bias: Tensor
    node_branch: Tensor
    deepest: int


@dataclass(frozen=True)
class Kernels:
    name: str
    walk: Callable[[Tensor, Tensor, Paths], Walked]
    """Walk to the root from hidden states [N, D] and each target's last branch [N], or -1."""
    first_sums: Callable[[Uses, int], Tensor]
    """Return the gradient of a table's first rows, given how many."""
    adagrad: Callable[[Tensor, Tensor, float, float], Callable[[Uses], None]] | None
    """From a table's weight and squares, the rate and the prior, make its row-wise Adagrad."""
    layer: Callable[[nn.RNNBase, Tensor], Tensor]
    """Run a recurrent layer over [T, B, inputs] from a zero state, in the inputs' precision."""
    capturable: bool = False
    """Whether a CUDA graph can hold them."""
