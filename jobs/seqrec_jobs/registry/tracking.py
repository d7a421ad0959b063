"""What a run looks like in MLflow: settings, funnel, lineage, curves, metrics and plots."""

import json
import time
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag, ViewType

from seqrec_jobs.config.loading import dotted_keys, flatten
from seqrec_jobs.config.markdown import bullets, link
from seqrec_jobs.config.passwords import redact_url
from seqrec_jobs.config.recipe import recipe
from seqrec_jobs.registry import descriptions
from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.lineage import LINEAGE
from seqrec_jobs.registry.plots import figures_of
from seqrec_jobs.storage.days import day_of
from seqrec_jobs.storage.facts import (
    EvaluateFacts,
)
from seqrec_jobs.storage.records import (
    DatasetRecord,
    EvaluateRecord,
    IngestRecord,
    RegisterRecord,
    SessionizeRecord,
    TrainRecord,
    TreeRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.story import story
from seqrec_jobs.storage.tables import Table, cache_key

COMPARED = ("hit_rate_20", "mrr_20", "ndcg_20", "coverage_20", "skipped_hit_rate_20")
"""Logged for every system. The rest of each one's figures is in `evaluation.json`."""
NOTE, AIRFLOW = "mlflow.note.content", "airflow"
MOST_NOTE = 3000
"""Leaves room for the rest in a description, which may have 5,000 characters."""
WHOLE = "logged"
"""A tag, since a run's status is RUNNING again while `register` adds the model to it."""


def log_run(registry: Registry, run: Run, evaluation: Table[EvaluateFacts]) -> str:
    """Return the id of the MLflow run for this evaluation, logging it unless it has been.

    One that a person has deleted is restored, as its version still names it.
    """
    client, experiment = registry.client, registry.experiment_id
    key = cache_key(evaluation.cache_key, run.as_of, run.options.sweep)
    with registry.lock("tracking"):
        for earlier in client.search_runs([experiment], f"tags.key = '{key}'", ViewType.ALL):
            run_id, active = str(earlier.info.run_id), earlier.info.lifecycle_stage == "active"
            if WHOLE in earlier.data.tags:
                if not active:
                    client.restore_run(run_id)
                return run_id
            if active:
                client.delete_run(run_id)  # left half-written by a kill
        started = int((run.began() or time.time()) * 1000)
        run_id = str(client.create_run(experiment, started, {"key": key}, _name(run)).info.run_id)
        _fill(registry, run, evaluation.facts, run_id)
        client.set_terminated(run_id)
        client.set_tag(run_id, WHOLE, "true")
        if NOTE not in client.get_experiment(experiment).tags:
            client.set_experiment_tag(experiment, NOTE, descriptions.EXPERIMENT)
    return run_id


def describe(run: Run, *, of_version: bool) -> None:
    """Bring the run's description and end time, and its version's description, up to date."""
    registry = Registry(run.config)
    client, run_id = registry.client, run.record(EvaluateRecord).run_id
    lines = bullets(story(run))
    if found := registry.run(run_id):
        airflow = found.data.tags.get(AIRFLOW)
        links = [link("This run in Airflow", airflow)] if airflow else []
        text = "\n\n".join([*links, lines[:MOST_NOTE], descriptions.TERMS])
        if found.data.tags.get(NOTE, descriptions.TERMS).endswith(descriptions.TERMS):  # not edited
            client.set_tag(run_id, NOTE, text)
        if run.began() - found.info.start_time / 1000 < 1:  # not a later run with the same result
            client.set_terminated(run_id)
    if of_version:
        number = str(run.record(RegisterRecord).version)
        if not client.get_model_version(registry.name, number).description:
            client.update_model_version(registry.name, number, lines[:MOST_NOTE])


def log_metrics(registry: Registry, run_id: str, values: dict[str, float], step: int = 0) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(name, float(value), now, step) for name, value in values.items()]
    if registry.run(run_id):
        registry.client.log_batch(run_id, metrics)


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
        "sweep": run.options.sweep,
        AIRFLOW: run.options.link,
        "mlflow.source.name": "seqrec",
    }
    params = [Param(name, str(value)) for name, value in recipe(run.settings).items()]
    client.log_batch(run_id, params=params, tags=[RunTag(k, str(v)) for k, v in tags.items() if v])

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
    for name, curves in trained.passes().items():
        for epoch, curve in enumerate(curves, start=1):
            log_metrics(registry, run_id, flatten({name: curve}), epoch)

    where = json.dumps({"uri": redact_url(run.settings.input.logs)})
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
    for name, figure in figures_of(facts, trained.passes(), dataset.funnel).items():
        client.log_figure(run_id, figure, f"plots/{name}.png")
