"""A network as a folder of arrays."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from seqrec_model.data.folders import arrays_of, load_folder, record_of, save_folder, under
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.network.encoder import Encoder
from seqrec_model.network.network import Network, make_output
from seqrec_model.network.rows import RowTable
from seqrec_model.runtime.arrays import Rows
from seqrec_model.settings import ModelSettings
from seqrec_model.tree.structure import Tree


def learnt(network: Network) -> dict[str, Tensor]:
    """Name every tensor that training changes."""
    tensors = {f"encoder.{name}": value for name, value in network.encoder.state_dict().items()}
    for name, table in network.tables.items():
        tensors |= arrays_of(table, name)
    return tensors


def save_network(network: Network, folder: Path, values: Mapping[str, Rows] | None = None) -> None:
    """`values` stand in for what `learnt` names."""
    arrays = {"keys": network.vocabulary.keys, "popularity": network.popularity}
    if network.tree is not None:
        arrays |= arrays_of(network.tree, "tree")
    header = {"settings": asdict(network.settings), "vocabulary": network.vocabulary.fingerprint}
    save_folder(folder, {**arrays, **(values or learnt(network))}, **header)


def load_network(folder: Path) -> Network:
    arrays, header = load_folder(folder)
    settings, vocabulary = ModelSettings(**header["settings"]), Vocabulary(arrays["keys"])
    vocabulary.require(header["vocabulary"], folder)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    encoder = Encoder(settings, seed=0)
    encoder.load_state_dict(under("encoder", tensors))
    embedding, weight, bias = (
        record_of(RowTable, n, tensors) for n in ("embedding", "output", "bias")
    )
    tree = record_of(Tree, "tree", arrays) if "tree.children" in arrays else None
    output = make_output(weight, bias, tree)
    return Network(settings, vocabulary, arrays["popularity"], embedding, encoder, output)
