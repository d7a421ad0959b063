"""How rows and steps are shared out among ranks."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrec_model.training import sharding
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World
from seqrec_model.training.stream import Source
from seqrec_model.tree.huffman import huffman_tree
from tests.model import making


def zipf(tracks, seed):
    return np.random.default_rng(seed).permutation(1 + 5 * tracks // np.arange(1, tracks + 1))


@settings(max_examples=20)
@given(st.integers(2, 3000), st.integers(1, 9), st.integers(0, 9))
def test_a_rank_holds_the_whole_path_of_each_of_its_tracks(tracks, ranks, seed):
    tree = huffman_tree(zipf(tracks, seed))
    nodes = sharding.by_subtree(tree, zipf(tracks, seed), ranks)
    leaves = sharding.local_branches(tree.leaf_branch, nodes)
    for track in range(0, tracks, 1 + tracks // 30):
        held = nodes.held(max(nodes.owners[tree.leaf_branch[track] >> 1], 0))
        above, branch, found = (
            sharding.local_branches(tree.node_branch[held], nodes),
            leaves[track],
            [],
        )
        while branch >= 0:
            found.insert(0, 2 * held[branch >> 1] + (branch & 1))
            branch = above[branch >> 1]
        assert found == making.path(tree, track)


def test_eight_ranks_have_even_shares_of_rows_and_of_plays():
    popularity = zipf(100_000, 0)
    tree = huffman_tree(popularity)
    nodes, rows = sharding.by_subtree(tree, popularity, 8), sharding.by_row(popularity, 8)
    for spread, by_track in ((nodes, nodes.owners[tree.leaf_branch >> 1]), (rows, rows.owners)):
        plays = np.bincount(by_track + 1, popularity)[1:]
        assert plays.max() < 1.15 * plays.mean()
        assert max(len(spread.held(rank)) for rank in range(8)) < 1.15 * 100_000 / 8


@pytest.mark.parametrize("few_shapes", [False, True])
@pytest.mark.parametrize("ranks", [1, 3, 8])
def test_ranks_share_out_the_steps_of_one_process(ranks, few_shapes):
    lengths = np.random.default_rng(0).integers(2, 200, 500)
    buffer = Buffer.gathered([making.sessions([np.zeros(n) for n in lengths])], World())

    def steps(world):
        return buffer.batches(1000, world, np.random.default_rng(0), few_shapes=few_shapes)

    seen, shares = [], [steps(World(rank=rank, size=ranks)) for rank in range(ranks)]
    for whole, *parts in zip(steps(World()), *shares, strict=True):
        assert len({(part.plays, len(part.spans)) for part in parts}) == 1
        own = [
            sorted(span for span in spans.tolist() if span[1])
            for spans in (whole.spans, torch.cat([p.spans for p in parts]))
        ]
        assert own[0] == own[1]
        assert max(length for _, length in own[0]) - 1 <= whole.plays
        seen += own[0]
    assert [length for _, length in sorted(seen)] == lengths.tolist()


def test_each_row_group_is_read_by_one_rank(tmp_path):
    file = making.write(tmp_path / "a.parquet", making.random_sessions(700, 40))
    source = Source.open([file], making.vocabulary(40))

    def read(rank, ranks):
        buffers = source.buffers(source.catalogue, np.random.default_rng(0), 1500, rank, ranks)
        return [[part.tracks.tolist() for part in parts] for parts in buffers]

    assert len(read(0, 1)) == 3
    for rank in range(4):
        assert read(rank, 4) == [parts[rank::4] for parts in read(0, 1)]
