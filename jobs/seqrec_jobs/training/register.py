"""Put the network, counts and ranker into one self-contained MLflow model, and register it."""

import json
import warnings
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import mlflow
import torch
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types.schema import (
    AnyType,
    Array,
    ColSpec,
    DataType,
    Object,
    Property,
    Schema,
    TensorSpec,
)

import seqrec_model
from seqrec_jobs.runs import Record, Run, recipe
from seqrec_jobs.tables import key_of
from seqrec_jobs.training.datasets import Dataset
from seqrec_jobs.training.models import BUNDLE
from seqrec_jobs.training.registry import FORMAT, Version
from seqrec_model.blend.ranker import Ranker
from seqrec_model.folders import load_folder, load_network
from seqrec_model.requests import Request

NEEDS = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "torch", "xxhash")


def register(run: Run) -> Record:
    registry, evaluation = run.registry, run.record("evaluate")
    key = key_of(evaluation["key"], run.as_of)
    run.store.claim(registry.name)
    with registry.lock("register"):
        version = next((v for v in registry.versions() if v.tags.get("key") == key), None)
        if version is None:
            source = _log_model(run, evaluation["run_id"])
            if registry.model() is None:
                registry.client.create_registered_model(
                    registry.name, description="Next-track model"
                )
            # One call makes the version with its tags, so a retry finds it or makes the only one.
            created = registry.client.create_model_version(
                registry.name,
                source.model_uri,
                evaluation["run_id"],
                _tags(run, key),
                model_id=source.model_id,
            )
            version = Version.of(created)
    return {"version": version.number}


def _tags(run: Run, key: str) -> dict[str, str]:
    dataset, source, drift = (
        run.record("dataset"),
        run.record("ingest"),
        run.record("train")["tree_drift"],
    )
    parent = run.registry.get(dataset["parent"]) if dataset["parent"] else None
    tags = {
        "format": FORMAT,
        "key": key,
        "as_of": run.as_of,
        "built_on": parent.built_on if parent else run.as_of,
        "parent": parent.number if parent else "none",
        "dataset": dataset["key"],
        "tree_drift": round(drift, 4),
        "rejected_share": sum(source["rejected"].values()) / source["rows"],
        "settings": json.dumps(recipe(run.settings), separators=(",", ":")),
    }
    return {name: str(value) for name, value in tags.items()}


def _log_model(run: Run, run_id: str) -> ModelInfo:
    mlflow.set_tracking_uri(run.registry.uri)
    # An example would make MLflow load and compile the model here; `promote` reloads it anyway.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    with mlflow.start_run(run_id, experiment_id=run.registry.experiment_id):
        info: ModelInfo = Model.log(
            artifact_path=None,
            name=run.registry.name.replace(".", "_"),
            flavor=SimpleNamespace(save_model=partial(_save_model, run)),
        )
    return info


def _save_model(run: Run, path: str, mlflow_model: Model) -> None:
    """Write a pyfunc model for MLflow to upload.

    Given the bundle as an artifact, MLflow would first copy its gigabytes. So it is given an empty
    one, which is then filled.
    """
    with run.store.scratch() as scratch:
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
    trained = run.store.local(run.table("train"), "final")
    weights, _ = load_folder(run.store.local(run.table("evaluate"), "ranker"))
    ranker = Ranker({name: torch.from_numpy(array) for name, array in weights.items()})
    model = Dataset.of(run).model(load_network(trained), "all")
    replace(model, ranker=ranker if weights else None).save(Path(path) / BUNDLE, trained)
    mlflow_model.model_size_bytes = sum(
        file.stat().st_size for file in Path(path).rglob("*") if file.is_file()
    )
    mlflow_model.save(Path(path) / "MLmodel")


def _signature() -> ModelSignature:
    """The request's fields are left untyped where MLflow would refuse or alter a valid value."""
    optional = [
        ColSpec(AnyType(), name, required=False) for name in Request.model_fields if name != "plays"
    ]
    track = Object(
        [Property("track_id", DataType.string), Property("score", DataType.double)]
        + [Property(label, DataType.string, required=False) for label in ("title", "artist")]
    )
    answer: list[ColSpec | TensorSpec] = [
        ColSpec(Array(track), "tracks"),
        ColSpec(Array(DataType.string), "unknown_tracks"),
        ColSpec(DataType.boolean, "personalized"),
    ]
    return ModelSignature(Schema([ColSpec(Array(AnyType()), "plays"), *optional]), Schema(answer))
