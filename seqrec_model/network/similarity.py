"""Track vectors from co-occurrence: the start of the embeddings and the order of the tree."""

import numpy as np
import torch
import torch.nn.functional as F

from seqrec_model.data.neighbours import COUNT_OF, NEAR, NEAR_LATELY, Neighbours
from seqrec_model.runtime.arrays import Array, compiled

ROUNDS = 8


def track_vectors(neighbours: Neighbours, indices: Array, width: int, seed: int) -> Array:
    """Return a unit vector per track of a vocabulary; tracks played together get close ones.

    `indices` maps the catalogue to the vocabulary, in order, with -1 for tracks outside it.
    """
    tracks, n = int((indices >= 0).sum()), neighbours
    columns, offsets, values = _affinities(n.offsets, n.tracks, n.counts, indices, tracks)
    if len(columns) < 2**31:  # else torch widens the columns to match, at every round
        offsets = offsets.astype(np.int32)
    entries, starts, weights = map(torch.from_numpy, (columns, offsets, values))

    vectors = torch.randn(tracks, width, generator=torch.Generator().manual_seed(seed))
    for _ in range(ROUNDS):
        # Adding a little of each vector to itself keeps tracks without neighbours from vanishing.
        vectors = F.embedding_bag(
            entries,
            vectors,
            starts,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        ).add_(vectors, alpha=0.3)
        _whiten(vectors)
    vectors /= vectors.norm(dim=1, keepdim=True).clamp(min=1e-20)
    return vectors.numpy()


@compiled
def _affinities(
    starts: Array, neighbours: Array, counts: Array, indices: Array, tracks: int
) -> tuple[Array, Array, Array]:
    """Return the normalised co-occurrence matrix: columns, row offsets and values.

    A new play is worth seven old ones. As array operations this took four times the memory.
    """
    columns, values = np.empty(len(neighbours), np.int32), np.empty(len(neighbours), np.float32)
    offsets, totals, filled = np.zeros(tracks + 1, np.int64), np.ones(tracks), 0
    for track in np.flatnonzero(indices >= 0):
        for place in range(starts[track], starts[track + 1]):
            column, count = indices[neighbours[place]], counts[place]
            if column >= 0:
                columns[filled] = column
                values[filled] = COUNT_OF[count[NEAR]] + 6 * COUNT_OF[count[NEAR_LATELY]]
                totals[indices[track]] += values[filled]
                filled += 1
        offsets[indices[track] + 1] = filled
    scale = (totals**-0.5).astype(np.float32)
    for row in range(tracks):
        for place in range(offsets[row], offsets[row + 1]):
            values[place] *= scale[row] * scale[columns[place]]
    return columns[:filled], offsets, values[:filled]


def _whiten(vectors: torch.Tensor) -> None:
    """Make the columns orthonormal in place, so that they do not all become the top eigenvector."""
    values, axes = torch.linalg.eigh((vectors.T @ vectors).double())
    transform = (axes / values.clamp(min=values.max() * 1e-6).sqrt()).float()
    for piece in vectors.split(65_536):
        piece.copy_(piece @ transform)
