"""What a run looks like in MLflow: settings, funnel, lineage, curves, metrics and plots."""

import json
import time
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from seqrec_jobs.config.loading import dotted_keys, flatten
from seqrec_jobs.config.passwords import redact_url
from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.lineage import LINEAGE
from seqrec_jobs.registry.plots import figures_of
from seqrec_jobs.storage.days import day_of
from seqrec_jobs.storage.facts import (
    EvaluateFacts,
)
from seqrec_jobs.storage.records import (
    DatasetRecord,
    IngestRecord,
    SessionizeRecord,
    TrainRecord,
    TreeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import Table, cache_key

COMPARED = ("hit_rate_20", "mrr_20", "ndcg_20", "coverage_20", "skipped_hit_rate_20")
"""Logged for every system. The rest of each one's figures is in `evaluation.json`."""
WHOLE = "logged"
"""A tag, since a run's status is RUNNING again while `register` adds the model to it."""


def log_run(registry: Registry, run: Run, evaluation: Table[EvaluateFacts]) -> str:
    """Return the id of the MLflow run for this evaluation, logging it unless it has been."""
    client = registry.client
    key = cache_key(evaluation.cache_key, run.as_of, run.options.sweep)
    with registry.lock("tracking"):
        for earlier in client.search_runs([registry.experiment_id], f"tags.key = '{key}'"):
            if WHOLE in earlier.data.tags:
                return str(earlier.info.run_id)
            client.delete_run(earlier.info.run_id)  # left half-written by a kill
        run_id = str(
            client.create_run(
                registry.experiment_id, tags={"key": key}, run_name=_name(run)
            ).info.run_id
        )
        _fill(registry, run, evaluation.facts, run_id)
        client.set_terminated(run_id)
        client.set_tag(run_id, WHOLE, "true")
    return run_id


def log_metrics(registry: Registry, run_id: str, values: dict[str, float], step: int = 0) -> None:
    now = int(time.time() * 1000)
    registry.client.log_batch(run_id, [Metric(k, float(v), now, step) for k, v in values.items()])


def _name(run: Run) -> str:
    if run.options.name:
        return run.options.name
    kind = "warm start" if run.record(DatasetRecord).parent else "full build"
    shaping = [
        given
        for given in run.config.overrides
        if dotted_keys([given]) <= recipe(run.settings).keys()
    ]
    return " ".join([str(run.as_of), kind, *shaping])[:200]


def _fill(registry: Registry, run: Run, facts: EvaluateFacts, run_id: str) -> None:
    client = registry.client
    source, dataset, trained = (
        run.record(IngestRecord),
        run.record(DatasetRecord),
        run.record(TrainRecord),
    )
    tags = {
        "as_of": run.as_of,
        "start": f"version {dataset.parent}" if dataset.parent else "from nothing",
        "why": dataset.reason,
        "blend": facts.blend,
        "scored": facts.scored,
        "device": f"{trained.processes} x {trained.device}, {trained.precision}",
        "kernels": trained.kernels,
    } | ({"sweep": run.options.sweep} if run.options.sweep else {})
    params = [Param(name, str(value)) for name, value in recipe(run.settings).items()]
    client.log_batch(run_id, params=params, tags=[RunTag(k, str(v)) for k, v in tags.items()])

    compared = {
        f"compare.{system}.{name}": figures[name]
        for system, figures in facts.systems.items()
        for name in COMPARED
        if name in figures
    }
    speed = {"events_per_second": trained.events / max(trained.seconds, 1e-9)}
    numbers = {name: value for name, value in trained if isinstance(value, int | float)}
    counts = flatten({"funnel": dict(dataset.funnel), "train": numbers | speed})
    log_metrics(registry, run_id, facts.metrics | compared | counts)
    for epoch, curve in enumerate(trained.curves, start=1):
        log_metrics(registry, run_id, flatten({"epoch": curve}), epoch)

    where = json.dumps({"uri": redact_url(run.settings.input.path)})
    plays = Dataset(
        "plays", dataset.cache_key, "local", where, profile=dataset.funnel.model_dump_json()
    )
    client.log_inputs(run_id, [DatasetInput(plays, [InputTag("mlflow.data.context", "training")])])
    lineage: dict[str, Any] = {
        "files": source.cache_keys,  # not their paths, which may name listeners
        "days": {str(day_of(day)): key for day, key in run.record(SessionizeRecord).days.items()},
        "tables": {
            record.stage: record.cache_key for record in (dataset, run.record(TreeRecord), trained)
        },
        "parent_version": dataset.parent,
    }
    client.log_dict(run_id, lineage, LINEAGE)
    client.log_dict(run_id, facts.systems, "evaluation.json")
    for name, figure in figures_of(facts.systems, trained.curves, dataset.funnel).items():
        client.log_figure(run_id, figure, f"plots/{name}.png")
