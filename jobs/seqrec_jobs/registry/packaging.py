"""Make a self-contained MLflow model of a bundle, and a version of that."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import mlflow
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types.schema import (
    Array,
    ColSpec,
    DataType,
    Object,
    Property,
    Schema,
    TensorSpec,
)
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

import seqrec_model
from seqrec_jobs.registry import BUNDLE, descriptions
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.relocation import local_path
from seqrec_jobs.storage.tables import Store
from seqrec_model.runtime.disk import sync, sync_tree

NEEDS = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "torch", "xxhash")


def add_version(
    registry: Registry, run_id: str, tags: dict[str, str], save_bundle: Callable[[Path], None]
) -> Version:
    """`save_bundle` fills the folder that it is given."""
    mlflow.set_tracking_uri(registry.uri)
    # An example would make MLflow load and compile the model here; `promote` reloads it anyway.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    with mlflow.start_run(run_id, experiment_id=registry.experiment_id):
        logged: ModelInfo = Model.log(
            artifact_path=None,
            name=registry.name.replace(".", "_"),
            flavor=SimpleNamespace(save_model=partial(_save_model, registry, save_bundle)),
        )
    if folder := local_path(registry.client.get_logged_model(logged.model_id).artifact_location):
        sync_tree(folder)
        sync(*folder.parents[1:3])  # MLflow may have made those too
    if registry.model() is None:
        registry.client.create_registered_model(registry.name, description=descriptions.MODEL)
    # One call makes the version with its tags, so a retry finds it or makes the only one.
    created = registry.client.create_model_version(
        registry.name, logged.model_uri, run_id, tags, model_id=logged.model_id
    )
    # Without this tag, MLflow's pages call the model "Not registered".
    places = json.dumps([{"name": registry.name, "version": created.version}])
    registry.client.set_logged_model_tags(logged.model_id, {MLFLOW_MODEL_VERSIONS: places})
    registry.client.set_tag(run_id, "version", created.version)
    return Version.of(created)


def _save_model(
    registry: Registry, save_bundle: Callable[[Path], None], path: str, mlflow_model: Model
) -> None:
    """Write a pyfunc model for MLflow to upload.

    Given the bundle as an artifact, MLflow would first copy its gigabytes. So it is given an empty
    one, which is then filled.
    """
    with Store.of(registry.config).scratch() as scratch:
        (Path(scratch) / "bundle").mkdir()
        mlflow.pyfunc.save_model(
            path,
            mlflow_model=mlflow_model,
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"bundle": f"{scratch}/bundle"},
            code_paths=[str(Path(seqrec_model.__file__).parent)],
            signature=_signature(),
            # Without the local part of a version, such as +cpu, which no index serves.
            pip_requirements=[f"{name}=={metadata.version(name).split('+')[0]}" for name in NEEDS],
        )
    save_bundle(Path(path) / BUNDLE)
    mlflow_model.model_size_bytes = sum(
        file.stat().st_size for file in Path(path).rglob("*") if file.is_file()
    )
    mlflow_model.save(Path(path) / "MLmodel")


def _signature() -> ModelSignature:
    """It names no inputs, or MLflow would drop a misspelt field that the model must refuse."""
    track = Object(
        [Property("track_id", DataType.string), Property("score", DataType.double)]
        + [
            Property(label, DataType.string, required=False)
            for label in ("title", "artist", "reason")
        ]
    )
    answer: list[ColSpec | TensorSpec] = [
        ColSpec(Array(track), "tracks"),
        ColSpec(Array(DataType.string), "unknown_tracks"),
        ColSpec(DataType.boolean, "personalized"),
        ColSpec(DataType.long, "model_version"),
    ]
    return ModelSignature(outputs=Schema(answer))
