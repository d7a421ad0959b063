"""Small networks and sessions for the model's tests."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from seqrec_model.data.feedback import Feedback
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.kernels.cpu import NUMBA
from seqrec_model.network.start import starting_network
from seqrec_model.network.storage import learnt
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper

EXACT = FitSettings(precision="fp32", device="cpu")
OUTPUTS = ("huffman", "genre", "sampled", "full")


def vocabulary(tracks):
    return Vocabulary(np.arange(tracks, dtype=np.int64))


def network(tracks=40, seed=0, **settings):
    rng = np.random.default_rng(seed)
    model = replace(ModelSettings(hidden_size=16, negatives=16), **settings)
    popularity, genres = rng.integers(1, 50, tracks), rng.integers(-1, 3, (tracks, 3))
    genres[0] = 0
    return starting_network(model, vocabulary(tracks), popularity, genres=genres, seed=seed)


def sessions(tracks, feedback=None):
    flat = np.concatenate(tracks).astype(np.int32)
    kinds = np.concatenate(feedback) if feedback else np.zeros(len(flat))
    return Sessions(offsets_of(np.array(list(map(len, tracks)))), flat, kinds.astype(np.uint8))


def random_sessions(count, tracks, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 12, count)
    return sessions(
        [rng.integers(tracks, size=n) for n in lengths],
        [rng.integers(len(Feedback), size=n) for n in lengths],
    )


def chain(count, tracks, seed=0):
    """Each track is followed by (7 * track + 1) % tracks, nine times in ten."""
    rng, walks = np.random.default_rng(seed), []
    for length in rng.integers(3, 12, count):
        walks.append([rng.integers(tracks)])
        while len(walks[-1]) < length:
            step = (7 * walks[-1][-1] + 1) % tracks
            walks[-1].append(step if rng.random() < 0.9 else rng.integers(tracks))
    return sessions(walks)


def write(path, some, row_group_size=50):
    """In `vocabulary`, a track's key is its index."""
    table = pa.table(replace(some, tracks=some.tracks.astype(np.int64)).to_arrow())
    pq.write_table(table, path, row_group_size=row_group_size)
    return path


def stepper(net, settings=EXACT, world=None, kernels=NUMBA):
    """It changes the network in place."""
    return Stepper(Shard.of(net, world or World()), settings, kernels)


def train(net, some, epochs=1, events=256, **options):
    """Return the summed losses, and their counts of targets."""
    steps, rng = stepper(net, **options), np.random.default_rng(0)
    buffer = Buffer.gathered([some], steps.world)
    for _ in range(epochs):
        for batch in steps.load(buffer, events, rng):
            steps.learn(batch, rng)
    net.move(torch.device("cpu"))
    return steps.totals.cpu()


def path(tree, track):
    """Return the branches from the root down to a track."""
    branches = [int(tree.leaf_branch[track])]
    while branches[0] > 1:
        branches.insert(0, int(tree.node_branch[branches[0] >> 1]))
    return branches


def state(net, tracks, feedback=None):
    kinds = np.array(feedback or [Feedback.LISTEN] * len(tracks), np.uint8)
    return net.advance(net.embedding.weight.numpy()[tracks], kinds[None])[0][0]


def next_track(net, tracks, feedback=None):
    kinds = np.array(feedback or [Feedback.LISTEN] * len(tracks), np.uint8)
    return net.next_track(state(net, tracks, feedback), np.array(tracks), kinds)


def chances(net, tracks, feedback=None):
    return np.exp(next_track(net, tracks, feedback).log_probs(np.arange(len(net.vocabulary))))


def assert_same_weights(one, other, tolerance=0.0):
    torch.testing.assert_close(learnt(one), learnt(other), atol=tolerance, rtol=tolerance)
