"""A binary tree in arrays.

V tracks are the leaves of V - 1 nodes. A *child* is a node's index, or `~track` for a leaf. A
*branch* is `2 * node + side`. Node 0 is the root, and every node comes before those below it.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqrec_model.data.folders import stored_as
from seqrec_model.runtime.arrays import Array, compiled

NO_BRANCH = -1


@dataclass(frozen=True, eq=False)
class Tree:
    children: Array
    """[V - 1, 2]"""
    node_branch: Array
    """[V - 1] The branch that leads to each node."""
    leaf_branch: Array
    """[V] The branch that leads to each track."""
    depths: Array
    """[V] Branches from the root to each track."""

    FILES: ClassVar = stored_as(
        "children", "depths", node_branch="node_turn", leaf_branch="leaf_turn"
    )

    def mean_depth(self, weights: Array) -> float:
        return float(np.average(self.depths, weights=weights))


def assemble(children: Array, root: int, tracks: int) -> tuple[Tree, Array]:
    """Number the nodes below `root` in order. Also return the row of `children` each came from."""
    *arrays, origin = _number(children.astype(np.int32), int(root), tracks)
    return Tree(*arrays), origin


@compiled
def _number(children: Array, root: int, tracks: int) -> tuple[Array, Array, Array, Array, Array]:
    numbered = np.empty((tracks - 1, 2), np.int32)
    node_branch, origin = np.empty(tracks - 1, np.int32), np.empty(tracks - 1, np.int32)
    leaf_branch, depths = np.empty(tracks, np.int32), np.empty(tracks, np.int32)
    stack, node = [(root, NO_BRANCH, 0)], 0
    while stack:
        child, branch, depth = stack.pop()
        if branch != NO_BRANCH:
            numbered[branch >> 1, branch & 1] = child if child < 0 else node
        if child < 0:
            leaf_branch[~child], depths[~child] = branch, depth
            continue
        node_branch[node], origin[node] = branch, child
        stack.append((children[child, 1] + 0, 2 * node + 1, depth + 1))
        stack.append((children[child, 0] + 0, 2 * node, depth + 1))
        node += 1
    return numbered, node_branch, leaf_branch, depths, origin


@compiled
def first_guess(children: Array, weights: Array, vectors: Array) -> tuple[Array, Array]:
    """Return each node's vector and bias before training.

    The vector points from the left side's mean track to the right side's, and the bias is the log
    ratio of their weights. So an untrained tree already favours popular and similar tracks.
    """
    nodes, width = len(children), vectors.shape[1]
    table, mass = np.zeros((nodes, width), np.float32), np.zeros(nodes)
    bias = np.zeros(nodes, np.float32)
    for node in range(nodes - 1, -1, -1):
        left, right = children[node, 0], children[node, 1]
        left_mass = weights[~left] if left < 0 else mass[left]
        right_mass = weights[~right] if right < 0 else mass[right]
        mass[node], bias[node] = left_mass + right_mass, np.log(right_mass / left_mass)
        a = vectors[~left] if left < 0 else table[left]
        b = vectors[~right] if right < 0 else table[right]
        share = right_mass / mass[node]
        for column in range(width):
            table[node, column] = a[column] + share * (b[column] - a[column])
    for node in range(nodes):  # top down, so that the children still hold their means
        left, right = children[node, 0], children[node, 1]
        a = vectors[~left] if left < 0 else table[left]
        b = vectors[~right] if right < 0 else table[right]
        for column in range(width):
            table[node, column] = b[column] - a[column]
    return table, bias
