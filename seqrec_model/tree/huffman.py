"""A Huffman tree whose siblings are similar.

Weights fix each track's code length but not its siblings. Keeping the lengths, we give a track
the size 2^-length and split top down, by similarity, into halves of exactly equal size.
"""

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.tree.structure import Tree, assemble

FITTED_TRACKS = 512
"""A split's direction is fitted on at most this many of its tracks."""
ROUNDS = 6


def code_lengths(weights: Array) -> Array:
    """Return the code lengths that minimise the weighted mean length."""
    order = np.argsort(weights, kind="stable")
    lengths = np.empty(len(weights), np.int64)
    lengths[order] = _sorted_lengths(weights[order].astype(np.float64))
    return lengths


def huffman_children(weights: Array, vectors: Array | None) -> Array:
    """Return a Huffman tree's children, root first. Without vectors, siblings are arbitrary."""
    lengths = code_lengths(weights)
    if vectors is None:
        vectors = np.random.default_rng(0).standard_normal((len(weights), 1), np.float32)
    sizes = np.int64(1) << (lengths.max() - lengths)
    return _split_all(np.argsort(lengths, kind="stable"), sizes, vectors)


def huffman_tree(weights: Array, vectors: Array | None = None) -> Tree:
    return assemble(huffman_children(weights, vectors), 0, len(weights))[0]


@compiled
def _sorted_lengths(weights: Array) -> Array:
    """Huffman's algorithm on ascending weights, with two queues in place of a heap."""
    leaves = len(weights)
    mass, parent = np.zeros(2 * leaves - 1), np.zeros(2 * leaves - 1, np.int64)
    leaf, merged = 0, leaves
    for new in range(leaves, 2 * leaves - 1):
        for _ in range(2):
            if leaf < leaves and (merged == new or weights[leaf] <= mass[merged]):
                mass[new] += weights[leaf]
                parent[leaf] = new
                leaf += 1
            else:
                mass[new] += mass[merged]
                parent[merged] = new
                merged += 1
    depth = np.zeros(2 * leaves - 1, np.int64)
    for item in range(2 * leaves - 3, -1, -1):
        depth[item] = depth[parent[item]] + 1
    return depth[:leaves]


@compiled
def _split_all(tracks: Array, sizes: Array, vectors: Array) -> Array:
    """Each node owns a range of `tracks`, which stays in order of falling size."""
    children = np.empty((len(tracks) - 1, 2), np.int32)
    stack, nodes = [(0, 0, len(tracks))], 1
    while stack:
        node, start, end = stack.pop()
        middle = start + 1
        if end - start > 2:
            members = tracks[start:end]
            middle = start + _halve(members, sizes, _positions(members, sizes, vectors))
        for side, low, high in ((0, start, middle), (1, middle, end)):
            if high - low == 1:
                children[node, side] = ~tracks[low]
            else:
                children[node, side] = nodes
                stack.append((nodes, low, high))
                nodes += 1
    return children


@compiled
def _positions(members: Array, sizes: Array, vectors: Array) -> Array:
    """Project tracks on the direction in which they differ most, found by power iteration."""
    width, stride = vectors.shape[1], 1 + len(members) // FITTED_TRACKS
    mean, direction = np.zeros(width, np.float32), np.zeros(width, np.float32)
    total = 0.0
    for place in range(0, len(members), stride):
        total += sizes[members[place]]
    for place in range(0, len(members), stride):
        share = np.float32(sizes[members[place]] / total)
        for column in range(width):
            mean[column] += share * vectors[members[place], column]
    for column in range(width):
        direction[column] = vectors[members[0], column] - vectors[members[-1], column] + 1e-4
    for _ in range(ROUNDS):
        turned = np.zeros(width, np.float32)
        for place in range(0, len(members), stride):
            vector, along = vectors[members[place]], np.float32(0)
            for column in range(width):
                along += (vector[column] - mean[column]) * direction[column]
            # The sign alone, so that two crowds decide the direction and not a few outliers.
            pull = np.float32(np.sign(along) * sizes[members[place]] / total)
            for column in range(width):
                turned[column] += pull * (vector[column] - mean[column])
        direction = turned
    positions = np.empty(len(members), np.float32)
    for place in range(len(members)):
        vector, along = vectors[members[place]], np.float32(0)
        for column in range(width):
            along += vector[column] * direction[column]
        positions[place] = along
    return positions


@compiled
def _halve(members: Array, sizes: Array, positions: Array) -> int:
    """Move half of the total size to the front, low positions first; return how many tracks.

    Sizes are powers of two and the largest are placed first, so the room left on a side is always
    a multiple of the current size and both sides fill exactly.
    """
    order, count, half = np.argsort(positions), len(members), 0
    for track in members:
        half += sizes[track]
    half //= 2
    right, before = np.zeros(count, np.bool_), 0
    for place in order:
        right[place] = 2 * before + sizes[members[place]] > 2 * half
        before += sizes[members[place]]
    start, left_room, right_room = 0, half, half
    while start < count:
        size, end, lefts = sizes[members[start]], start, 0
        while end < count and sizes[members[end]] == size:
            lefts += not right[end]
            end += 1
        fits = max(min(lefts, left_room // size), end - start - right_room // size)
        if fits != lefts:
            for rank, place in enumerate(np.argsort(positions[start:end])):
                right[start + place] = rank >= fits
        left_room -= fits * size
        right_room -= (end - start - fits) * size
        start = end
    unsorted, filled, middle = members.copy(), 0, 0
    for side in (False, True):
        middle = filled
        for place in range(count):
            if right[place] == side:
                members[filled] = unsorted[place]
                filled += 1
    return middle
