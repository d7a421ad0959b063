"""Arrays on disk: a folder of `.npy` arrays and a JSON header. No pickle, all memory-mapped."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from torch import Tensor

from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array

FORMAT = 2
HEADER = "header.json"


class Stored(Protocol):
    FILES: ClassVar[dict[str, str]]


Record = TypeVar("Record", bound=Stored)


def stored_as(*same: str, **renamed: str) -> dict[str, str]:
    """Map a record's fields to their file names, which are part of the stored format."""
    return {name: name for name in same} | renamed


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
    """Name the arrays of a record by its `FILES`, which maps fields to stored names."""
    return {f"{prefix}.{file}": getattr(record, field) for field, file in record.FILES.items()}


def record_of(kind: type[Record], prefix: str, arrays: Mapping[str, Any], **others: Any) -> Record:
    """Undo `arrays_of`."""
    return kind(
        **{field: arrays[f"{prefix}.{file}"] for field, file in kind.FILES.items()}, **others
    )


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arrays whose names start with a prefix, without it."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
