"""Arrays on disk: a folder of `.npy` arrays and a JSON header. No pickle, all memory-mapped."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from seqrec_model.data import blocklist
from seqrec_model.errors import SeqrecError
from seqrec_model.runtime.arrays import Array, LazyRows, Rows, chunks
from seqrec_model.runtime.disk import checksum, make_folder, sync

FORMAT = 2
HEADER = "header.json"


class DamagedError(SeqrecError):
    """Files are missing or not as they were written. A failure to read them is an `OSError`."""


class Stored(Protocol):
    FILES: ClassVar[dict[str, str]]


Record = TypeVar("Record", bound=Stored)


def stored_as(*same: str, **renamed: str) -> dict[str, str]:
    """Map a record's fields to their file names, which are part of the stored format."""
    return {name: name for name in same} | renamed


def save_folder(folder: Path, arrays: Mapping[str, Rows], **header: Any) -> None:
    """Write the arrays, then the header: a folder that has a header is whole.

    The header also has checksums of the files that are there already.
    """
    make_folder(folder)
    partial = folder / f"{HEADER}.partial"
    for stale in (folder / HEADER, partial):
        stale.unlink(missing_ok=True)
    for name, array in arrays.items():
        _save(folder / f"{name}.npy", array)
    fixed = [path for path in folder.iterdir() if path.is_file() and path.name != blocklist.FILE]
    checksums = {path.name: checksum(path) for path in sorted(fixed)}
    own = {"format": FORMAT, "arrays": list(arrays), "checksums": checksums}
    partial.write_text(json.dumps(own | header))
    sync(*fixed, partial, folder)
    partial.replace(folder / HEADER)
    sync(folder)


def _save(path: Path, array: Rows) -> None:
    if not isinstance(array, LazyRows):
        values = array.detach().cpu().numpy() if hasattr(array, "detach") else array
        np.save(path, values, allow_pickle=False)
        return
    with path.open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(stream, header)
        for rows in chunks(array.shape[0]):
            stream.write(np.ascontiguousarray(array[rows], "<f4").data)


def load_folder(folder: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """Check the files, and map the arrays copy-on-write, so that no change reaches the files."""
    try:
        header = json.loads((folder / HEADER).read_bytes())
        if header["format"] > FORMAT:
            raise SeqrecError(f"{folder} has format {header['format']}. Upgrade seqrec to open it.")
        for name, expected in header.pop("checksums", {}).items():  # format 1 has none
            if checksum(folder / name) != expected:
                raise ValueError(f"{name} is not as it was written")
        maps = {name: np.load(folder / f"{name}.npy", mmap_mode="c") for name in header["arrays"]}
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DamagedError(
            f"{folder} has no {Path(error.filename).name}: it is not a seqrec model, or is "
            "incomplete."
        ) from None
    except (ValueError, EOFError, KeyError, TypeError) as error:
        raise DamagedError(f"{folder} is damaged: {error}.") from None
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
