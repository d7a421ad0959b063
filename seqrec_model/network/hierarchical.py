"""The hierarchical softmax: a track's probability is the product of the branches to its leaf."""

from dataclasses import dataclass

from seqrec_model.network.output import Output
from seqrec_model.runtime.arrays import Array
from seqrec_model.tree.search import best_first, path_log_probs
from seqrec_model.tree.structure import Tree


@dataclass(eq=False)
class HierarchicalOutput(Output):
    tree: Tree

    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        return best_first(
            self.tree.children, *self._arrays(), hidden, min(k, len(self.tree.depths))
        )

    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        last_branches = self.tree.leaf_branch[tracks]
        return path_log_probs(self.tree.node_branch, last_branches, *self._arrays(), hidden)

    def _arrays(self) -> tuple[Array, Array]:
        return self.weight.weight.numpy(), self.bias.weight.numpy()
