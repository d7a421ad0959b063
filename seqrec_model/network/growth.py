"""Carry a trained network over to a new vocabulary."""

from collections.abc import Iterable

import numpy as np

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.network import Network, untrained
from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.tree.graft import graft

INHERITED = 0.8
"""A new track's embedding starts at this cosine to its anchor's."""


def grow(
    parent: Network, vocabulary: Vocabulary, popularity: Array, fresh: Iterable[Sessions], seed: int
) -> Network:
    """Add new tracks and drop retired ones; the rest keep what they learnt.

    A new track starts beside its *anchor*, the known track that it was first played next to in the
    `fresh` sessions, which are numbered by the new vocabulary.
    """
    origin = parent.vocabulary.index(vocabulary.keys)
    known, arrivals = np.flatnonzero(origin >= 0), np.flatnonzero(origin < 0)
    if not len(known):
        raise SeqrecError(
            "The newest plays share no track with the earlier ones, so nothing carries over. "
            "If track ids have changed, set dataset.window_days to the days since."
        )
    rng = np.random.default_rng(seed)
    anchors = np.where(origin >= 0, np.arange(len(origin)), -1)
    first_seen, plays = np.zeros(len(origin), np.int64), 0
    for sessions in fresh:
        spare = rng.choice(known, len(sessions))
        _anchor(
            sessions.offsets, sessions.tracks.astype(np.int64), spare, anchors, first_seen, plays
        )
        plays += len(sessions.tracks)
    anchors[anchors < 0] = rng.choice(known, (anchors < 0).sum())
    arrivals = arrivals[np.argsort(first_seen[arrivals], kind="stable")]

    embeddings = parent.embedding.weight.numpy()[origin[anchors]]
    near = embeddings[arrivals]
    noise = rng.standard_normal(near.shape, np.float32) * near.std(axis=1, keepdims=True)
    embeddings[arrivals] = INHERITED * near + (1 - INHERITED**2) ** 0.5 * noise

    tree, row_origin = None, origin
    if parent.tree is not None:
        renumbered = vocabulary.index(parent.vocabulary.keys)
        tree, row_origin = graft(parent.tree, renumbered, anchors[arrivals], arrivals)
    network = untrained(parent.settings, vocabulary, popularity, embeddings, tree, seed)
    network.encoder.load_state_dict(parent.encoder.state_dict())
    network.embedding.inherit(parent.embedding, origin)
    network.output.weight.inherit(parent.output.weight, row_origin)
    network.output.bias.inherit(parent.output.bias, row_origin)
    return network


@compiled
def _anchor(
    offsets: Array, tracks: Array, spare: Array, anchors: Array, first_seen: Array, plays: int
) -> None:
    for session in range(len(spare)):
        anchor = spare[session]  # for a session of new tracks only
        for play in range(offsets[session + 1] - 1, offsets[session] - 1, -1):
            if anchors[tracks[play]] >= 0:
                anchor = anchors[tracks[play]]
        for play in range(offsets[session], offsets[session + 1]):
            if anchors[tracks[play]] < 0:
                anchors[tracks[play]], first_seen[tracks[play]] = anchor, plays + play
            anchor = anchors[tracks[play]]
