"""Carry a trained network over to a new vocabulary."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from torch import Tensor

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.network import Network, first_output, make_output
from seqrec_model.runtime.arrays import Array, LazyRows, Rows, compiled, distinct
from seqrec_model.tree.graft import graft

INHERITED = 0.8
"""A new track's embedding starts at this cosine to its anchor's."""


def grow(
    parent: Network, vocabulary: Vocabulary, popularity: Array, fresh: Iterable[Sessions], seed: int
) -> tuple[Network, dict[str, Rows]]:
    """Add new tracks and drop retired ones; the rest keep what they learnt.

    Return the network without rows, and its tables, which read the parent's as they are needed.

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

    # First values are needed for the arrivals and, in a tree, for the nodes above them alone.
    nearby = distinct(arrivals, anchors[arrivals]) if parent.tree else np.sort(arrivals)
    embeddings, new = parent.embedding.weight.numpy()[origin[anchors[nearby]]], origin[nearby] < 0
    noise = rng.standard_normal(embeddings[new].shape, np.float32)
    noise *= embeddings[new].std(axis=1, keepdims=True)
    embeddings[new] = INHERITED * embeddings[new] + (1 - INHERITED**2) ** 0.5 * noise

    tree, row_origin, children = None, origin, None
    if parent.tree is not None:
        renumbered = vocabulary.index(parent.vocabulary.keys)
        tree, row_origin = graft(parent.tree, renumbered, anchors[arrivals], arrivals)
        nodes = np.flatnonzero(row_origin < 0)
        below = tree.children[nodes]
        children = np.where(below < 0, ~nearby.searchsorted(~below), nodes.searchsorted(below))
    weight, bias = first_output(parent.settings, children, popularity[nearby], embeddings, seed)

    tables: dict[str, Rows] = {}
    firsts = (origin, embeddings[new]), (row_origin, weight), (row_origin, bias)
    for (name, table), (sources, first) in zip(parent.tables.items(), firsts, strict=True):
        tables[f"{name}.weight"] = _inherited(table.weight, sources, first)
        tables[f"{name}.squares"] = _inherited(table.squares, sources, np.zeros(len(first)))
    empty = parent.without_rows()
    output = make_output(empty.output.weight, empty.output.bias, tree)
    return replace(empty, vocabulary=vocabulary, popularity=popularity, output=output), tables


def _inherited(parent: Tensor, origin: Array, first: Array) -> LazyRows:
    """Each row is the parent's row `origin` or, where that is -1, the next of `first`."""
    new = np.flatnonzero(origin < 0)

    def make(rows: slice) -> Array:
        values: Array = parent.numpy()[origin[rows]]
        values[origin[rows] < 0] = first[slice(*new.searchsorted([rows.start, rows.stop]))]
        return values

    return LazyRows((len(origin), *parent.shape[1:]), make)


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
