"""Track vectors from co-occurrence: the start of the embeddings and the order of the tree."""

import numpy as np
import torch

from seqrec_model.arrays import Array, offsets_of
from seqrec_model.blend.neighbours import Neighbours
from seqrec_model.rows import weighted_sums

ROUNDS = 8


def track_vectors(neighbours: Neighbours, indices: Array, width: int, seed: int) -> Array:
    """Return a unit vector per track of a vocabulary; tracks played together get close ones.

    `indices` maps the catalogue to the vocabulary, in order, with -1 for tracks outside it.
    """
    tracks = int((indices >= 0).sum())
    columns = indices[neighbours.tracks]
    inside = (columns >= 0) & np.repeat(indices >= 0, np.diff(neighbours.offsets))
    starts = offsets_of(inside)[neighbours.offsets]
    offsets = np.append(starts[:-1][indices >= 0], starts[-1])
    columns, strength = columns[inside], neighbours.strength()[inside]
    sums = np.append(0.0, np.cumsum(strength, dtype=np.float64))
    scale = (np.diff(sums[offsets]) + 1.0).astype(np.float32) ** -0.5
    strength *= scale[columns] * np.repeat(scale, np.diff(offsets))
    matrix = [torch.from_numpy(part) for part in (columns, offsets.astype(np.int32), strength)]

    vectors = torch.randn(tracks, width, generator=torch.Generator().manual_seed(seed))
    for _ in range(ROUNDS):
        # Adding a little of each vector to itself keeps tracks without neighbours from vanishing.
        vectors = weighted_sums(vectors, *matrix).add_(vectors, alpha=0.3)
        _whiten(vectors)
    vectors /= vectors.norm(dim=1, keepdim=True).clamp(min=1e-20)
    return vectors.numpy()


def _whiten(vectors: torch.Tensor) -> None:
    """Make the columns orthonormal in place, so that they do not all become the top eigenvector."""
    values, axes = torch.linalg.eigh((vectors.T @ vectors).double())
    transform = (axes / values.clamp(min=values.max() * 1e-6).sqrt()).float()
    for piece in vectors.split(65_536):
        piece.copy_(piece @ transform)
