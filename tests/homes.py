"""Copies of a home, so that each test may change its own."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

from tests.release.make import PLACE

PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""Where MLflow's store has absolute paths."""


def relocate(folder, was):
    """Make a folder that holds a `home`, and used to be at `was`, refer to its new place."""
    settings = folder / "home/seqrec.toml"
    settings.write_text(settings.read_text().replace(str(was), str(folder)))
    with closing(sqlite3.connect(folder / "home/mlflow.db")) as database, database:
        for table, column in PATHS.items():
            statement = f"update {table} set {column} = replace({column}, ?, ?)"
            database.execute(statement, (str(was), str(folder)))
    return folder


def copied(folder, target):
    return relocate(shutil.copytree(folder, target), folder)


def released(folder):
    """Unpack the first release's home there, with its logs and answers. Return the home."""
    with tarfile.open(Path(__file__).parent / "release/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return relocate(folder, PLACE) / "home"
