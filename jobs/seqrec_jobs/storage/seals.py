"""What a table's manifest keeps of each file, to tell later whether the file is as it was."""

from pathlib import Path
from typing import NamedTuple

from seqrec_jobs.storage import files
from seqrec_model.runtime.disk import checksum


class Seal(NamedTuple):
    size: int
    checksum: str = ""
    """Empty for a file that went straight to an object store, which checks its own."""
    changed_ns: int = 0
    """The file's `ctime`, which no write can leave as it was. While that stands, it is not read."""


Seals = dict[str, Seal]
"""By path within the folder."""


def seals_of(folder: str) -> Seals:
    sizes = _sizes(folder)
    if files.is_remote(folder):
        return {name: Seal(size) for name, size in sizes.items()}
    paths = {name: Path(folder, name) for name in sizes}
    return {
        name: Seal(sizes[name], checksum(path), path.stat().st_ctime_ns)
        for name, path in paths.items()
    }


def within(seals: Seals, part: str) -> Seals:
    """Return those of a subfolder."""
    start = f"{part}/" if part else ""
    return {name[len(start) :]: seal for name, seal in seals.items() if name.startswith(start)}


def first_broken(folder: str, seals: Seals) -> str | None:
    """Name a file that is missing or has changed, if there is one."""
    sizes = _sizes(folder)
    for name, seal in seals.items():
        if sizes.get(name) != seal.size:
            return name
        if seal.checksum and not files.is_remote(folder):
            path = Path(folder, name)
            if path.stat().st_ctime_ns != seal.changed_ns and checksum(path) != seal.checksum:
                return name
    return None


def _sizes(folder: str) -> dict[str, int]:
    start = len(files.locate(folder)[1].rstrip("/")) + 1
    found = files.entries(folder, recursive=True)
    return {entry.path[start:]: entry.size for entry in found if entry.is_file}
