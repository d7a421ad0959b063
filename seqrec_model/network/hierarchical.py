"""The hierarchical softmax: a track's probability is the product of the branches to its leaf.

Paths are ragged, never padded. The nodes' gradients are made from the hidden states and a number
per branch, which is all that processes need to exchange.

Shapes: N targets of this process, D hidden size, P branches on all their paths.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.network.output import Backward, Output
from seqrec_model.network.rows import Part, RowUses, weighted_sums
from seqrec_model.runtime.arrays import Array, offsets_of
from seqrec_model.tree.search import best_first, path_log_probs
from seqrec_model.tree.structure import Tree

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)")


class Paths(NamedTuple):
    nodes: Tensor
    """[P] Ascending within a path, as a CSR row must be."""
    signs: Tensor
    """[P] +1 for a right branch, -1 for a left."""
    offsets: Tensor
    """[N + 1]"""
    owners: Tensor
    """[P] The target that each branch belongs to."""
    uses: RowUses
    """By the branches of all processes."""
    users: Tensor
    """Each of those uses' target, among all processes' targets."""
    first_target: int
    first_branch: int
    all_targets: int


@dataclass(eq=False)
class HierarchicalOutput(Output):
    tree: Tree

    def plan(self, targets: Array, mine: slice, rng: np.random.Generator) -> Paths:
        branches, depths = self.tree.paths(targets), self.tree.depths[targets]
        nodes, owners = (branches >> 1).astype(np.int64), np.repeat(np.arange(len(targets)), depths)
        offsets, uses = offsets_of(depths)[mine.start : mine.stop + 1], RowUses.of(nodes)
        my_branches = slice(int(offsets[0]), int(offsets[-1]))
        return Paths(
            torch.from_numpy(nodes[my_branches]),
            torch.from_numpy((branches[my_branches] & 1).astype(np.float32) * 2 - 1),
            torch.from_numpy(offsets - my_branches.start),
            torch.from_numpy(owners[my_branches] - mine.start),
            uses,
            torch.from_numpy(owners[uses.order.numpy()]),
            mine.start,
            my_branches.start,
            len(targets),
        )

    def score(self, hidden: Tensor, plan: Paths) -> tuple[Tensor, Backward]:
        weight = self.weight.weight
        biases = self.bias.weight.view(-1).index_select(0, plan.nodes)
        pairs = torch.sparse_csr_tensor(
            plan.offsets, plan.nodes, biases, (len(hidden), len(weight)), check_invariants=False
        )
        agreement = torch.sparse.sampled_addmm(pairs, hidden, weight.T).values() * plan.signs

        def backward(by_target: Tensor) -> tuple[Tensor, list[Part]]:
            by_branch = (
                torch.sigmoid(-agreement) * plan.signs * by_target.index_select(0, plan.owners)
            )
            return weighted_sums(weight, plan.nodes, plan.offsets, by_branch), [
                Part(hidden, plan.first_target, plan.all_targets),
                Part(by_branch, plan.first_branch, len(plan.users)),
            ]

        return _sums(F.logsigmoid(agreement), plan.offsets), backward

    def touched(self, plan: Paths) -> Tensor:
        return plan.uses.touched

    def gradients(self, plan: Paths, *wholes: Tensor) -> list[Tensor]:
        (hidden, by_branch), uses = wholes, plan.uses
        by_use = by_branch.index_select(0, uses.order)
        by_weight = uses.sums(hidden, plan.users, by_use)
        return [by_weight, _sums(by_use, uses.offsets)[:, None]]

    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        return best_first(
            self.tree.children, *self._arrays(), hidden, min(k, len(self.tree.depths))
        )

    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        last_branches = self.tree.leaf_branch[tracks]
        return path_log_probs(self.tree.node_branch, last_branches, *self._arrays(), hidden)

    def _arrays(self) -> tuple[Array, Array]:
        return self.weight.weight.numpy(), self.bias.weight.numpy()


def _sums(values: Tensor, offsets: Tensor) -> Tensor:
    # `unsafe` skips a check of the offsets that would make the host wait for a GPU.
    return torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True)
