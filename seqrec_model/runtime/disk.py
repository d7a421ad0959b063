"""Knowing that a file is on the disk, and that it is as it was written."""

import hashlib
import os
from pathlib import Path
from typing import Any

import xxhash


def checksum(path: Path) -> str:
    digest: Any = xxhash.xxh3_64
    with path.open("rb") as stream:
        return str(hashlib.file_digest(stream, digest).hexdigest())


def sync(*paths: Path) -> None:
    """Return once these files, or these folders' lists of names, would survive a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_tree(folder: Path) -> None:
    sync(*folder.rglob("*"), folder, folder.parent)


def make_folder(folder: Path) -> None:
    """Like `mkdir -p`, and as lasting as `sync`."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)
