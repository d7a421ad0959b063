"""Read a version's files, and tell when they are damaged."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from seqrec_jobs.registry import BUNDLE
from seqrec_jobs.registry.client import Registry, Version
from seqrec_model.data.folders import DamagedError, load_folder

Loaded = TypeVar("Loaded")


def read_bundle(registry: Registry, version: Version, load: Callable[[Path], Loaded]) -> Loaded:
    """Load a version's bundle. A downloaded copy that is damaged is downloaded again."""
    if (copy := registry.cached(version)).exists() and not registry.is_local(version):
        try:
            return load(copy / BUNDLE)
        except DamagedError:
            shutil.rmtree(copy, ignore_errors=True)
    try:
        return load(registry.folder(version) / BUNDLE)
    except DamagedError as error:
        raise DamagedError(
            f"Version {version.number} is damaged, so it is not used. {error} The next run "
            "replaces a damaged champion; until then, `seqrec promote previous` goes back."
        ) from None


def checked(bundle: Path) -> Path:
    """Check a bundle's files without loading the model."""
    for folder in (bundle, bundle / "network"):
        load_folder(folder)
    return bundle


def is_damaged(registry: Registry, version: Version) -> bool:
    """A failure to read the files says nothing about them, so that is raised."""
    try:
        read_bundle(registry, version, checked)
    except DamagedError:
        return True
    return False
