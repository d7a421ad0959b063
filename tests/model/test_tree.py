import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec_model.tree.genres import genre_tree
from seqrec_model.tree.graft import graft
from seqrec_model.tree.huffman import huffman_tree
from tests.model.making import path

WEIGHTS = st.lists(st.integers(1, 10) | st.integers(1, 10**9), min_size=2, max_size=200).map(
    np.array
)


def least_total_length(weights):
    heap, total = sorted(map(int, weights)), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, merged)
        total += merged
    return total


def assert_whole(tree):
    """Following each track's branches from the root ends at that track."""
    assert len(tree.children) == len(tree.depths) - 1
    for track in range(len(tree.depths)):
        child = 0
        for branch in path(tree, track):
            assert branch >> 1 == child
            child = tree.children[child, branch & 1]
        assert child == ~track


@given(WEIGHTS, st.sampled_from(["plain", "similar", "all alike"]))
def test_code_lengths_are_optimal_in_any_order(weights, order):
    vectors = np.random.default_rng(0).standard_normal((len(weights), 4), np.float32)
    tree = huffman_tree(
        weights, {"plain": None, "similar": vectors, "all alike": vectors * 0}[order]
    )
    assert_whole(tree)
    assert tree.depths @ weights == least_total_length(weights)


def test_similar_tracks_share_a_side():
    rng = np.random.default_rng(0)
    style = rng.permutation(np.arange(400) % 2)
    vectors = (rng.normal(0, 0.1, (400, 8)) + style[:, None]).astype(np.float32)

    def agreement(tree):
        sides = np.array([path(tree, track)[0] for track in range(400)])
        return max((sides == style).mean(), (sides != style).mean())

    weights = rng.integers(1, 20, 400)
    assert agreement(huffman_tree(weights, vectors)) > 0.9
    assert agreement(huffman_tree(weights)) < 0.6


@given(WEIGHTS, st.integers(0, 99))
def test_each_genre_is_a_subtree_and_untagged_tracks_are_reachable(weights, seed):
    rng = np.random.default_rng(seed)
    genres = rng.integers(-1, 2, (len(weights), 3))
    tree = genre_tree(weights, rng.standard_normal((len(weights), 4), np.float32), genres)
    assert_whole(tree)
    paths = [set(path(tree, track)) for track in range(len(weights))]
    for level in (1, 2, 3):
        inside = (genres[:, :level] == genres[0, :level]).all(axis=1)
        shared = set.intersection(*(paths[track] for track in np.flatnonzero(inside)))
        assert [shared <= branches for branches in paths] == inside.tolist()


@given(WEIGHTS, st.integers(0, 99), st.integers(1, 30))
def test_grafting_keeps_the_branches_of_remaining_tracks(weights, seed, new):
    rng, old = np.random.default_rng(seed), huffman_tree(weights)
    stays = rng.random(len(weights)) < 0.7
    stays[0] = True
    indices = rng.permutation(stays.sum() + new)
    renumbered = np.full(len(weights), -1)
    renumbered[stays] = indices[new:]
    grown, origin = graft(old, renumbered, rng.choice(indices[new:], new), indices[:new])
    assert_whole(grown)
    for track in np.flatnonzero(stays):
        kept = [
            2 * origin[t >> 1] + (t & 1)
            for t in path(grown, renumbered[track])
            if origin[t >> 1] >= 0
        ]
        assert kept == [branch for branch in path(old, track) if branch >> 1 in origin]
    assert (origin >= 0).sum() == stays.sum() - 1


@pytest.mark.parametrize("tracks", [2, 3])
def test_the_smallest_trees(tracks):
    assert sorted(huffman_tree(np.ones(tracks, int)).depths) == {2: [1, 1], 3: [1, 2, 2]}[tracks]
