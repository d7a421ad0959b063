"""Put the network, counts and ranker into one self-contained MLflow model, and register it."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.gate.contest import sources
from seqrec_jobs.registry import BUNDLE
from seqrec_jobs.registry.client import FORMAT, Registry
from seqrec_jobs.registry.integrity import is_damaged
from seqrec_jobs.registry.packaging import add_version
from seqrec_jobs.storage.blocked import blocklist_of
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.facts import (
    EvaluateFacts,
    TrainFacts,
)
from seqrec_jobs.storage.records import (
    DatasetRecord,
    EvaluateRecord,
    IngestRecord,
    RegisterRecord,
    TrainRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import cache_key
from seqrec_model.blend.ranker import load_ranker
from seqrec_model.data import blocklist
from seqrec_model.inference.bundle import VERSION_FILE
from seqrec_model.network.storage import load_network


def register(run: Run) -> RegisterRecord:
    registry, evaluation = Registry(run.config), run.record(EvaluateRecord)
    key = cache_key(evaluation.cache_key, run.as_of)
    run.store.claim(registry.name)
    with registry.lock("register"):
        same = (v for v in registry.versions() if v.tags.get("key") == key)
        version = next((v for v in same if not is_damaged(registry, v)), None)
        if version is None:
            tags = _tags(run, registry, key)
            version = add_version(registry, evaluation.run_id, tags, partial(_save_bundle, run))
        registry.put(version, Path(BUNDLE, VERSION_FILE), str(version.number).encode())
    return RegisterRecord(version=version.number)


def _tags(run: Run, registry: Registry, key: str) -> dict[str, str]:
    dataset, source = run.record(DatasetRecord), run.record(IngestRecord)
    parent = registry.get(dataset.parent) if dataset.parent else None
    tags = {
        "format": FORMAT,
        "key": key,
        "as_of": run.as_of,
        "built_on": parent.built_on if parent else run.as_of,
        "parent": parent.number if parent else "none",
        "dataset": dataset.cache_key,
        "tree_drift": round(run.record(TrainRecord).tree_drift, 4),
        "rejected_share": sum(source.rejected.values()) / source.rows,
        "settings": json.dumps(recipe(run.settings), separators=(",", ":")),
        "sources": json.dumps(sources(run.settings), separators=(",", ":")),
    }
    if dataset.check.left_out:
        tags["left_out"] = " ".join(map(str, dataset.check.left_out))
    return {name: str(value) for name, value in tags.items()}


def _save_bundle(run: Run, folder: Path) -> None:
    store = run.store
    network = store.local(store.get(TrainFacts, run.record(TrainRecord).cache_key), "final")
    evaluation = store.get(EvaluateFacts, run.record(EvaluateRecord).cache_key)
    model = Dataset.of(run).model(load_network(network), "all")
    replace(model, ranker=load_ranker(store.local(evaluation, "ranker"))).save(folder, network)
    (folder / blocklist.FILE).write_bytes(blocklist.encoded(blocklist_of(store)()))
