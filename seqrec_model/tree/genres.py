"""A tree that chooses a level 1, 2 and 3 genre, then a track.

Each choice among many is itself a small Huffman tree. "No genre" is one more choice at each
level, so untagged tracks are reached like any other.
"""

import numpy as np

from seqrec_model.runtime.arrays import Array, grouping, run_offsets, run_starts
from seqrec_model.tree.huffman import huffman_children
from seqrec_model.tree.structure import Tree, assemble


def genre_tree(weights: Array, vectors: Array, genres: Array) -> Tree:
    """Build the tree for `genres` [V, levels]: a code per level, -1 for none."""
    children = np.empty((len(weights) - 1, 2), np.int32)
    used = 0

    def join(parts: Array, part_weights: Array, part_vectors: Array) -> int:
        nonlocal used
        if len(parts) == 1:
            return int(parts[0])
        local, root = huffman_children(part_weights, part_vectors), used
        used += len(local)
        children[root:used] = np.where(local < 0, parts[(~local).clip(min=0)], local + root)
        return root

    def subtree(tracks: Array, level: int) -> int:
        if level == genres.shape[1]:
            return join(~tracks, weights[tracks], vectors[tracks])
        codes, order = grouping(genres[tracks, level] + 1)
        groups = np.split(tracks[order], run_offsets(run_starts(codes))[1:-1])
        return join(
            np.array([subtree(group, level + 1) for group in groups]),
            np.array([weights[group].sum() for group in groups]),
            np.stack([vectors[group].mean(axis=0) for group in groups]),
        )

    return assemble(children, subtree(np.arange(len(weights)), 0), len(weights))[0]
