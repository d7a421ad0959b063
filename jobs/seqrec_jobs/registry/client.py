"""MLflow's tracking store and model registry, and what seqrec keeps on each version."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, artifacts
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from seqrec_jobs.config.loading import Config
from seqrec_jobs.registry.relocation import as_seen_from, inside, local_path, relocate
from seqrec_jobs.storage import files
from seqrec_jobs.storage.batches import places
from seqrec_jobs.storage.home import make_private
from seqrec_jobs.storage.tables import Store, publish_folder
from seqrec_model.errors import SeqrecError

CHAMPION, PREVIOUS = "champion", "previous"
FORMAT = 2
"""Of a version's tags."""
DESCRIBING = ("format", "key", "as_of", "built_on", "parent", "dataset", "tree_drift", "settings")
"""A version without these tags was registered by someone else."""
ITS_OWN = ("served", "promotion", "chosen")
"""The tags that say what became of one version, and not what its model is."""
ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")

for noisy in ("alembic", "mlflow"):
    logging.getLogger(noisy).setLevel(logging.WARNING)
# It logs a traceback of each error that it then raises, and that `failures` explains.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    source: str
    tags: dict[str, str]
    created: float = 0.0
    """Unix seconds."""

    @classmethod
    def of(cls, version: Any) -> "Version":
        number, created = int(version.version), version.creation_timestamp / 1000
        return cls(number, version.run_id, version.source, dict(version.tags), created)

    @property
    def is_described(self) -> bool:
        return all(name in self.tags for name in DESCRIBING)

    @property
    def as_of(self) -> date:
        return date.fromisoformat(self.tags["as_of"])

    @property
    def built_on(self) -> date:
        """The `as_of` of the full build that it descends from."""
        return date.fromisoformat(self.tags["built_on"])

    @property
    def cache_key(self) -> str:
        return self.tags["key"]

    @property
    def rejected_share(self) -> float:
        return float(self.tags["rejected_share"])

    @property
    def dataset(self) -> str:
        return self.tags["dataset"]

    @property
    def drift(self) -> float:
        return float(self.tags["tree_drift"])

    @property
    def recipe(self) -> dict[str, Any]:
        recipe: dict[str, Any] = json.loads(self.tags["settings"])
        return recipe

    @property
    def sources(self) -> dict[str, str]:
        """A hash of each setting that says where its input was. Format 1 has none."""
        sources: dict[str, str] = json.loads(self.tags.get("sources", "{}"))
        return sources

    @property
    def left_out(self) -> list[date]:
        """The days that failed the data check, which it has not learnt from."""
        return [date.fromisoformat(day) for day in self.tags.get("left_out", "").split()]

    @property
    def parent(self) -> int | None:
        return int(self.tags["parent"]) if self.tags["parent"].isdecimal() else None

    @property
    def served(self) -> bool:
        """It is or was the champion, and was not rolled back or found damaged."""
        return self.tags.get("served") == "true"

    @property
    def rolled_back(self) -> bool:
        return self.tags.get("served") == "rolled back"

    @property
    def chosen(self) -> bool:
        """A person made it the champion, and has not released it since."""
        return self.tags.get("chosen") == "true"

    @property
    def order(self) -> tuple[date, int]:
        return self.as_of, self.number


def _described(versions: list[Version]) -> Iterator[Version]:
    """MLflow's Register button makes a version with no tags. It gets those of the first one."""
    firsts = {version.source: version.tags for version in versions if version.is_described}
    for version in versions:
        tags = {k: v for k, v in firsts.get(version.source, {}).items() if k not in ITS_OWN}
        if (whole := replace(version, tags=tags | version.tags)).is_described:
            yield whole


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in ABSENT:
            raise


class Registry:
    def __init__(self, config: Config, *, create: bool = True, guest: bool = False) -> None:
        """Open the store. Unless `create` is off, make it and its experiment if they are new.

        A `guest`, such as a server, leaves the store's paths as they are.
        """
        self.config, settings = config, config.settings.mlflow
        self.name, self.uri = settings.model_name, config.tracking_uri
        if not (create or self.exists(config)):
            raise SeqrecError(f"{config.home} has no model yet. Make one: seqrec run --input PATH")
        make_private(config)
        # Processes that open a new SQLite store together break it for good.
        with self.lock("mlflow"):
            self.client = MlflowClient(self.uri, self.uri)
            found = self.client.get_experiment_by_name(self.name)
            if found and found.lifecycle_stage != "active" and create:  # its name stays taken
                self.client.restore_experiment(found.experiment_id)
            if found is None and create:
                served = self.uri.startswith(("http:", "https:"))
                place = settings.artifacts or (None if served else str(config.home / "artifacts"))
                if place and "://" not in place:  # a relative one would follow each task's folder
                    place = Path(place).expanduser().absolute().as_uri()
                found = self.client.get_experiment(self.client.create_experiment(self.name, place))
            self.original = relocate(self.client, found, config) if found and not guest else None
            """The home that this one is a copy of, while that is there."""
        self._visited = found if guest else None
        self.experiment_id: str = found.experiment_id if found else ""

    @staticmethod
    def exists(config: Config) -> bool:
        return bool(config.settings.mlflow.tracking_uri) or (config.home / "mlflow.db").exists()

    def lock(self, name: str) -> FileLock:
        """A lock among this home's processes, which the system frees if its holder dies."""
        (self.config.home / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.config.home / "locks" / name)

    def batch_places(self) -> list[str]:
        """Return the folders of batches that this home may change."""
        return places(self.config, in_a_copy=self.original is not None)

    def require_own(self, addresses: list[str]) -> None:
        """A copy of a home must not remove what lies outside it, as that is the original's."""
        for address in addresses:
            if self.original and not inside(str(local_path(address) or address), self.config.home):
                raise SeqrecError(
                    f"This home is a copy of {self.original}, and shares {address} with it, so "
                    f"nothing was removed. Use --home {self.original}, or give the copy its own."
                )

    def model(self) -> Any:
        """Return MLflow's registered model, or None before the first registration."""
        with _unless_absent():
            return self.client.get_registered_model(self.name)
        return None

    def run(self, run_id: str) -> Any:
        """Return an MLflow run, or None if someone has deleted it."""
        with _unless_absent():
            found = self.client.get_run(run_id)
            return found if found.info.lifecycle_stage == "active" else None
        return None

    def aliases(self) -> dict[str, int]:
        model = self.model()
        return {alias: int(number) for alias, number in model.aliases.items()} if model else {}

    def find(self, name: str | int) -> Version | None:
        """Return a version by number or alias."""
        number = name if str(name).isdecimal() else self.aliases().get(str(name))
        with _unless_absent():
            found = number and Version.of(self.client.get_model_version(self.name, str(number)))
            if found and not found.is_described:
                return next((v for v in self.versions() if v.number == found.number), None)
            return found or None
        return None

    def get(self, name: str | int) -> Version:
        version = self.find(name)
        if version is None:
            known = [*self.aliases(), *(str(other.number) for other in self.versions()[:10])]
            hint = f"There are: {', '.join(known)}." if known else "Make one with `seqrec run`."
            raise SeqrecError(
                f"Model {self.name} has no version or alias {name} that seqrec made. {hint}"
            )
        return version

    def versions(self) -> list[Version]:
        """Return every version of a model that seqrec made, newest first."""
        found: list[Version] = []
        token = None
        while True:
            page = self.client.search_model_versions(
                f"name = '{self.name}'", 1000, page_token=token
            )
            found += map(Version.of, page)
            if not (token := page.token):
                return sorted(_described(found), key=lambda version: -version.number)

    def is_shared(self, version: Version) -> bool:
        """Has a person registered its files again, under any name?"""
        for other in self.client.search_model_versions(f"run_id = '{version.run_id}'"):
            ours = other.name == self.name
            remade = (
                ours
                and other.source != version.source
                and str(other.source).startswith("models:/m-")
            )
            if not (remade or (ours and int(other.version) == version.number)):
                return True
        return False

    def served(self) -> list[Version]:
        """Return the champions so far, latest first."""
        return sorted((v for v in self.versions() if v.served), key=lambda v: v.order, reverse=True)

    def incumbent(self) -> Version | None:
        """Return the champion or, if its alias or version was deleted, the last one left."""
        return self.find(CHAMPION) or next(iter(self.served()), None)

    def champion_before(self, as_of: date) -> Version | None:
        """Return the champion or, if that has seen `as_of` or later, the last that has not."""
        champion = self.incumbent()
        if champion is None or champion.as_of < as_of:
            return champion
        return next((version for version in self.served() if version.as_of < as_of), None)

    def remove(self, version: Version) -> None:
        """Delete a version and its files. Its MLflow run stays, with the metrics."""
        repository = get_artifact_repository(self.address(version), self.uri)
        self.client.delete_model_version(self.name, str(version.number))
        with _unless_absent():
            self.client.delete_logged_model(version.source.removeprefix("models:/"))
        repository.delete_artifacts()
        if (folder := local_path(repository.artifact_uri)) and folder.name == "artifacts":
            with suppress(OSError):
                folder.parent.rmdir()  # MLflow leaves it empty

    def remove_run_files(self, run_id: str, *names: str) -> None:
        with _unless_absent():
            address = self.client.get_run(run_id).info.artifact_uri
            for name in names:
                get_artifact_repository(address, self.uri).delete_artifacts(name)

    def put(self, version: Version, path: Path, content: bytes) -> None:
        """Add or replace one file among a version's own."""
        address = self.address(version)
        if local_path(address):  # in one step, as a server may be reading it
            files.write_bytes(str(self.folder(version) / path), content)
            return
        with Store.of(self.config).scratch() as scratch:
            (file := Path(scratch) / path.name).write_bytes(content)
            get_artifact_repository(address, self.uri).log_artifact(str(file), str(path.parent))

    def address(self, version: Version) -> str:
        """Say where a version's files are kept."""
        address = str(self.client.get_model_version_download_uri(self.name, str(version.number)))
        return as_seen_from(address, self._visited, self.config) if self._visited else address

    def tag(self, version: Version, **tags: object) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, str(version.number), key, value)

    def is_local(self, version: Version) -> bool:
        return local_path(self.address(version)) is not None

    def cached(self, version: Version) -> Path:
        """Say where a version that is kept elsewhere is downloaded to."""
        return Store.of(self.config).cache / "models" / version.cache_key

    def folder(self, version: Version) -> Path:
        """Return the version's MLflow model on this machine, downloading it once if need be."""
        source, target = self.address(version), self.cached(version)
        if folder := local_path(source):
            return folder
        if not target.exists():
            kept = {other.tags.get("key") for other in self.versions()}
            for copy in target.parent.glob("*"):  # `prune` may run on another machine
                if copy.name not in kept:
                    shutil.rmtree(copy, ignore_errors=True)
            with Store.of(self.config).scratch() as scratch:
                whole = artifacts.download_artifacts(
                    source, dst_path=f"{scratch}/model", tracking_uri=self.uri
                )
                publish_folder(Path(whole), target)
        return target
