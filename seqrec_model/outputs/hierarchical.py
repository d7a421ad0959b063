"""The hierarchical softmax: a track's probability is the product of the turns to its leaf.

Paths are ragged, never padded. Shapes: N targets, D hidden size, P turns on all their paths.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.arrays import Array, offsets_of
from seqrec_model.outputs import Backward, Gradients, Output
from seqrec_model.rows import RowUses, weighted_sums
from seqrec_model.tree.search import best_first, path_log_probs
from seqrec_model.tree.structure import Tree

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)")


class Paths(NamedTuple):
    nodes: Tensor
    """[P] Ascending within a path, as a CSR row must be."""
    signs: Tensor
    """[P] +1 for a right turn, -1 for a left."""
    offsets: Tensor
    """[N + 1]"""
    owners: Tensor
    """[P] The target that each turn belongs to."""
    uses: RowUses


@dataclass(eq=False)
class HierarchicalOutput(Output):
    tree: Tree

    def plan(self, targets: Array, everyones: Array | None, rng: np.random.Generator) -> Paths:
        turns = self.tree.paths(targets[::-1])[::-1]  # reversed twice: root first, targets in order
        depths = self.tree.depths[targets]
        nodes = (turns >> 1).astype(np.int64)
        signs = (turns & 1).astype(np.float32) * 2 - 1
        owners = np.repeat(np.arange(len(targets)), depths)
        all_nodes = None if everyones is None else self.tree.paths(np.unique(everyones)) >> 1
        a, b, c, d = map(torch.from_numpy, (nodes, signs, offsets_of(depths), owners))
        return Paths(a, b, c, d, RowUses.of(nodes, all_nodes))

    def score(self, hidden: Tensor, plan: Paths) -> tuple[Tensor, Backward]:
        weight, uses = self.weight.weight, plan.uses
        biases = self.bias.weight.view(-1).index_select(0, plan.nodes)
        pairs = torch.sparse_csr_tensor(
            plan.offsets, plan.nodes, biases, (len(hidden), len(weight)), check_invariants=False
        )
        agreement = torch.sparse.sampled_addmm(pairs, hidden, weight.T).values() * plan.signs

        def backward(by_target: Tensor) -> Gradients:
            by_turn = (
                torch.sigmoid(-agreement) * plan.signs * by_target.index_select(0, plan.owners)
            )
            by_use = by_turn.index_select(0, uses.order)
            return Gradients(
                weighted_sums(weight, plan.nodes, plan.offsets, by_turn),
                uses.touched,
                weighted_sums(
                    hidden, plan.owners.index_select(0, uses.order), uses.offsets, by_use
                ),
                _sums(by_use, uses.offsets)[:, None],
            )

        return _sums(F.logsigmoid(agreement), plan.offsets), backward

    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        return best_first(
            self.tree.children, *self._arrays(), hidden, min(k, len(self.tree.depths))
        )

    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        last_turns = self.tree.leaf_turn[tracks]
        return path_log_probs(self.tree.node_turn, last_turns, *self._arrays(), hidden)

    def _arrays(self) -> tuple[Array, Array]:
        return self.weight.weight.numpy(), self.bias.weight.numpy()[:, 0]


def _sums(values: Tensor, offsets: Tensor) -> Tensor:
    # `unsafe` skips a check of the offsets that would make the host wait for a GPU.
    return torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True)
