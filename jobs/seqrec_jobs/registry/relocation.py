"""Follow a home that has been moved, copied or restored elsewhere.

MLflow stores absolute paths, and has no call that changes them.
"""

import logging
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.utils.file_utils import local_file_uri_to_path

from seqrec_jobs.config.loading import Config

log = logging.getLogger("seqrec")
HOME, ORIGINAL = "seqrec.home", "seqrec.copied_from"
"""Tags of the experiment."""
PATHS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def local_path(address: str) -> Path | None:
    return Path(local_file_uri_to_path(address)) if address.startswith(("/", "file:")) else None


def relocate(client: MlflowClient, experiment: Experiment, config: Config) -> Path | None:
    """Point the store at this home's files. Return the home that it is a copy of, if any."""
    home, uri, tags = config.home, config.tracking_uri, dict(experiment.tags)
    if not uri.startswith(("sqlite", "postgresql", "mysql")):  # a server keeps its own files
        return None
    place = local_path(experiment.artifact_location)
    was = Path(tags[HOME]) if HOME in tags else _first_home(place, home)
    own_store = uri.startswith("sqlite") and inside(uri.partition(":///")[2], home)
    tied = own_store or (place and place.is_relative_to(was))  # else any home may use the store
    changes = {HOME: str(was)} if tied and HOME not in tags else {}
    if was.resolve() != home.resolve():
        here = home / place.relative_to(was) if place and place.is_relative_to(was) else None
        if not own_store and place and here and (place.exists() or not here.exists()):
            return was  # the two share one store, and the models are in the other
        if here:
            log.info("This home was at %s; its models are now read from %s", was, here)
            _rewrite(uri, experiment.artifact_location, here.as_uri())
        if tied:
            changes = ({ORIGINAL: str(was)} if _is_home(was) else {}) | {HOME: str(home)}
    for name, value in changes.items():
        client.set_experiment_tag(experiment.experiment_id, name, value)
    original = Path((tags | changes).get(ORIGINAL, home))
    return original if _is_home(original) and original.resolve() != home.resolve() else None


def inside(address: str, home: Path) -> bool:
    return "://" not in address and Path(address).resolve().is_relative_to(home.resolve())


def _first_home(place: Path | None, home: Path) -> Path:
    """Tell where an experiment without the tag was made: its models were in `<home>/artifacts`."""
    usual = place and place.name == "artifacts"
    if place and usual and ((home / "artifacts").is_dir() or _is_home(place.parent)):
        return place.parent
    return home


def _is_home(folder: Path) -> bool:
    try:
        return (folder / "locks").is_dir() or (folder / "mlflow.db").exists()
    except PermissionError:  # another user's
        return True


def _rewrite(uri: str, old: str, new: str) -> None:
    old, engine = old.rstrip("/"), sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for name, field in PATHS.items():
            path = sqlalchemy.column(field, sqlalchemy.String)
            moved = sqlalchemy.literal(new) + sqlalchemy.func.substr(path, len(old) + 1)
            under = (path == old) | path.startswith(f"{old}/", autoescape=True)
            connection.execute(
                sqlalchemy.table(name, path).update().where(under).values({field: moved})
            )


def as_seen_from(address: str, experiment: Experiment, config: Config) -> str:
    """Find a version's files here without changing the store, as a home may be mounted twice."""
    home, place, path = config.home, local_path(experiment.artifact_location), local_path(address)
    was = Path(experiment.tags[HOME]) if HOME in experiment.tags else _first_home(place, home)
    here = home / path.relative_to(was) if path and path.is_relative_to(was) else None
    return here.as_uri() if here and here.exists() else address
