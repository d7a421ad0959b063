"""Networks on disk: a folder of `.npy` arrays and a JSON header. No pickle, all memory-mapped."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqrec_model.arrays import Array
from seqrec_model.encoder import Encoder
from seqrec_model.errors import SeqrecError
from seqrec_model.network import Network, make_output
from seqrec_model.rows import RowTable
from seqrec_model.settings import ModelSettings
from seqrec_model.tree.structure import Tree
from seqrec_model.vocabulary import Vocabulary

FORMAT = 1
HEADER = "header.json"


def save_folder(folder: Path, arrays: Mapping[str, Array | Tensor], **header: Any) -> None:
    """Write the arrays, then the header: a folder that has a header is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / HEADER).unlink(missing_ok=True)
    for name, array in arrays.items():
        values = array.detach().cpu().numpy() if isinstance(array, Tensor) else array
        np.save(folder / f"{name}.npy", values, allow_pickle=False)
    partial = folder / f"{HEADER}.partial"
    partial.write_text(json.dumps({"format": FORMAT, "arrays": list(arrays), **header}))
    partial.replace(folder / HEADER)


def load_folder(folder: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Map the arrays copy-on-write, so that changing them never changes the files."""
    if not (folder / HEADER).exists():
        raise SeqrecError(f"{folder} has no {HEADER}: it is not a seqrec model, or is incomplete.")
    header = json.loads((folder / HEADER).read_text())
    if header["format"] > FORMAT:
        raise SeqrecError(f"{folder} has format {header['format']}. Upgrade seqrec to open it.")
    try:
        maps = {name: np.load(folder / f"{name}.npy", mmap_mode="c") for name in header["arrays"]}
    except (OSError, ValueError, EOFError) as error:
        raise SeqrecError(f"{folder} is damaged: {error}") from error
    return {name: np.asarray(array) for name, array in maps.items()}, header


def arrays_of(record: Any, prefix: str) -> dict[str, Any]:
    """Name the fields of a dataclass of arrays."""
    return {f"{prefix}.{field.name}": getattr(record, field.name) for field in fields(record)}


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `arrays_of`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def learnt(network: Network) -> dict[str, Tensor]:
    """Name every tensor that training changes."""
    tensors = {f"encoder.{name}": value for name, value in network.encoder.state_dict().items()}
    for name, table in network.tables.items():
        tensors |= arrays_of(table, name)
    return tensors


def save_network(network: Network, folder: Path) -> None:
    arrays = {"keys": network.vocabulary.keys, "popularity": network.popularity}
    if network.tree is not None:
        arrays |= arrays_of(network.tree, "tree")
    header = {"settings": asdict(network.settings), "vocabulary": network.vocabulary.fingerprint}
    save_folder(folder, arrays | learnt(network), **header)


def load_network(folder: Path) -> Network:
    arrays, header = load_folder(folder)
    settings, vocabulary = ModelSettings(**header["settings"]), Vocabulary(arrays["keys"])
    vocabulary.require(header["vocabulary"], folder)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    encoder = Encoder(settings, seed=0)
    encoder.load_state_dict(under("encoder", tensors))
    embedding, weight, bias = (
        RowTable(**under(n, tensors)) for n in ("embedding", "output", "bias")
    )
    tree = Tree(**under("tree", arrays)) if "tree.children" in arrays else None
    output = make_output(settings, weight, bias, arrays["popularity"], tree)
    return Network(settings, vocabulary, arrays["popularity"], embedding, encoder, output)
