"""The untrained network: track vectors, the tree, and first weights."""

import numpy as np

from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.encoder import Encoder
from seqrec_model.network.network import EMBEDDING_NORM, Network, first_output, make_output
from seqrec_model.network.rows import RowTable
from seqrec_model.runtime.arrays import Array
from seqrec_model.settings import ModelSettings
from seqrec_model.tree.genres import genre_tree
from seqrec_model.tree.huffman import huffman_tree


def starting_network(
    settings: ModelSettings,
    vocabulary: Vocabulary,
    popularity: Array,
    *,
    vectors: Array | None = None,
    genres: Array | None = None,
    seed: int = 0,
) -> Network:
    """Make a network to train. `vectors` are unit rows, which it takes over; random by default."""
    if vectors is None:
        shape = len(vocabulary), settings.hidden_size
        vectors = np.random.default_rng(seed).standard_normal(shape, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    tree = None
    if settings.output == "huffman":
        tree = huffman_tree(popularity, vectors if settings.tree_order == "similarity" else None)
    elif settings.output == "genre":
        if genres is None or (genres < 0).all():
            raise SeqrecError(
                "model.output is genre, but no track has one. Give --tracks a file with genre_1."
            )
        tree = genre_tree(popularity, vectors, genres)
    vectors *= EMBEDDING_NORM
    weight, bias = first_output(
        settings, tree.children if tree else None, popularity, vectors, seed
    )
    output = make_output(RowTable.of(weight), RowTable.of(bias), tree)
    return Network(
        settings, vocabulary, popularity, RowTable.of(vectors), Encoder(settings, seed), output
    )
