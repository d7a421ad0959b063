"""Change a tree's tracks while every remaining track keeps the nodes on its path."""

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled, grouping
from seqrec_model.tree.structure import Tree, assemble

GONE = np.iinfo(np.int32).min


def graft(tree: Tree, renumbered: Array, anchors: Array, arrivals: Array) -> tuple[Tree, Array]:
    """Return the new tree and, for each of its nodes, the old node or -1.

    `renumbered` gives each old track's new index, or -1 if it retires; one must remain. Each of
    the `arrivals` joins beside its anchor, a remaining track. Those that share an anchor form a
    balanced subtree in the order given.
    """
    sorted_anchors, order = grouping(anchors)
    tracks = int((renumbered >= 0).sum()) + len(arrivals)
    children, root = _graft(tree.children, renumbered, sorted_anchors, arrivals[order], tracks)
    grown, origin = assemble(children, root, tracks)
    return grown, np.where(origin < len(tree.children), origin, -1)


@compiled
def _graft(
    old: Array, renumbered: Array, anchors: Array, arrivals: Array, tracks: int
) -> tuple[Array, int]:
    children, used = np.empty((len(old) + len(arrivals), 2), np.int32), len(old)
    in_place_of = ~np.arange(tracks)
    level, start = ~arrivals.astype(np.int64), 0
    while start < len(arrivals):
        end = start
        while end < len(arrivals) and anchors[end] == anchors[start]:
            end += 1
        count = end - start
        while count > 1:  # pair neighbours until one subtree is left
            for pair in range(count // 2):
                children[used, 0] = level[start + 2 * pair]
                children[used, 1] = level[start + 2 * pair + 1]
                level[start + pair] = used
                used += 1
            if count % 2:
                level[start + count // 2] = level[start + count - 1]
            count = (count + 1) // 2
        children[used, 0], children[used, 1] = ~anchors[start], level[start]
        in_place_of[anchors[start]] = used
        used += 1
        start = end
    becomes = np.empty(len(old), np.int64)
    for node in range(len(old) - 1, -1, -1):
        for side in range(2):
            child = old[node, side]
            if child >= 0:
                children[node, side] = becomes[child]
            else:
                track = renumbered[~child]
                children[node, side] = GONE if track < 0 else in_place_of[track]
        left, right = children[node, 0], children[node, 1]
        becomes[node] = right if left == GONE else left if right == GONE else node
    return children, becomes[0]
