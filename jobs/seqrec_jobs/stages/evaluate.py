"""Fit the ranker, score the model and the baselines on unseen plays, and log the run to MLflow.

After a full build, the network and counts from before the holdout are scored on the holdout.
After a warm start, the new model is scored on the sessions kept back from it, and its parent's
ranker is carried forward. Either way the figures are the run's own model's.
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqrec_jobs.registry.client import Registry
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.registry.scores import chart_nights
from seqrec_jobs.registry.tracking import log_run
from seqrec_jobs.stages.next_day import score_next_days
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.days import time_of
from seqrec_jobs.storage.facts import (
    EvaluateFacts,
    TrainFacts,
)
from seqrec_jobs.storage.records import (
    DatasetRecord,
    EvaluateRecord,
    TrainRecord,
)
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.tables import cache_key
from seqrec_model.blend.names import BLEND, HEAD
from seqrec_model.blend.ranker import Ranker, save_ranker
from seqrec_model.data.sessions import Sessions
from seqrec_model.evaluation.baselines import baselines
from seqrec_model.evaluation.cases import Holdout
from seqrec_model.evaluation.scoring import anonymous, score, served, systems_of
from seqrec_model.inference.bundle import Bundle, ProfileLookup
from seqrec_model.network.storage import load_network
from seqrec_model.training.ranker import fit_ranker
from seqrec_model.training.stream import Source

log = logging.getLogger("seqrec")
METHOD = 3
"""Raised when the same model would get another ranker or other figures."""
SCORED_SHARE = 0.4
"""Of a small holdout, the share that is kept from the ranker and scored."""
SAMPLE_CASES = 2500
KNN_PLAYS = 1_500_000


def evaluate(run: Run) -> EvaluateRecord:
    key = cache_key(
        METHOD, run.record(TrainRecord).cache_key, run.settings.blend, run.settings.evaluate
    )
    table = run.store.find(EvaluateFacts, key)
    if table is None:
        parent = run.record(DatasetRecord).parent
        ranker, facts = _on_sample(run, parent) if parent else _on_holdout(run)
        with run.store.scratch() as scratch:
            save_ranker(ranker, Path(scratch) / "table" / "ranker")
            table = run.store.commit_folder(key, facts, Path(scratch) / "table")
    registry = Registry(run.config)
    run_id = log_run(registry, run, table)
    score_next_days(run, registry)
    chart_nights(registry, run_id, run.as_of)
    return EvaluateRecord(
        cache_key=key, run_id=run_id, experiment_id=registry.experiment_id, **dict(table.facts)
    )


def _on_holdout(run: Run) -> tuple[Ranker | None, EvaluateFacts]:
    dataset, settings = Dataset.of(run), run.settings
    trained = run.store.get(TrainFacts, run.record(TrainRecord).cache_key)
    model = dataset.model(load_network(run.store.local(trained, "holdout")), "older")
    holdout, profiles = dataset.cases("holdout"), dataset.profiles("older")
    scored, rest = holdout.split(min(settings.evaluate.cases, SCORED_SHARE * len(holdout)))
    fitted = rest.split(settings.blend.fit_cases)[0]
    log.info("Fitting the ranker on %s plays", f"{len(fitted):,}")
    ranker = fit_ranker(
        model, fitted, profiles, BLEND if settings.blend.enabled else HEAD, settings.train
    )
    model, note = replace(model, ranker=ranker), "on"
    systems = _score(dataset, model, profiles, scored)
    if ranker is None:
        note = "stepped aside: the holdout is too small to fit it"
    elif systems[served(model)].get("ndcg_20", 0) <= systems["network"].get("ndcg_20", 0):
        model, note = (
            replace(model, ranker=None),
            "stepped aside: it was no better than the network alone",
        )
    note = note if settings.blend.enabled else "off"
    since = time_of(dataset.table.facts.split.fresh_since_ms).date()
    return model.ranker, _facts(
        systems, model, note, f"the holdout from {since}, before learning it"
    )


def _on_sample(run: Run, parent: int) -> tuple[Ranker | None, EvaluateFacts]:
    dataset, ranker = Dataset.of(run), open_model(run.config, parent).model.ranker
    trained = run.store.get(TrainFacts, run.record(TrainRecord).cache_key)
    model = dataset.model(load_network(run.store.local(trained, "final")), "all")
    model = replace(model, ranker=ranker)
    scored = dataset.cases("sample").split(min(run.settings.evaluate.cases, SAMPLE_CASES))[0]
    profiles = dataset.profiles("all")
    systems = _score(dataset, model, profiles.indexed() or profiles, scored)
    note = f"carried over from version {parent}" if model.blends else f"off, as in version {parent}"
    since = time_of(dataset.table.facts.split.sample.since_ms).date()
    return ranker, _facts(systems, model, note, f"sessions since {since} that were kept from it")


def _score(
    dataset: Dataset, model: Bundle, profiles: ProfileLookup, holdout: Holdout
) -> dict[str, dict[str, float]]:
    systems = systems_of(model)
    if "blend" in systems:
        systems["blend_without_profiles"] = anonymous(systems["blend"])
    systems |= baselines(model, _past_sessions(dataset, model) if len(holdout) else None)
    log.info("Scoring on %s plays", f"{len(holdout):,}")
    scores = score(model, systems, holdout.cases(model, profiles))
    starts = score(model, systems, holdout.starts(model, profiles), likelihood=False)
    figures = {name: scores.figures(name) for name in systems}
    for name in systems if starts.positive.any() else ():
        figures[name]["hit_rate_20_session_start"] = starts.figures(name)["hit_rate_20"]
    if len(scores.log_probs):
        figures["network"]["log_likelihood"] = float(scores.log_probs.mean())
    for name in ("network", served(model)):
        figures[name]["cases"] = int(scores.positive.sum())
    return figures


def _past_sessions(dataset: Dataset, model: Bundle) -> Sessions | None:
    rng, source = np.random.default_rng(0), Source.open(dataset.sequences("older"), dataset.keys)
    parts = next(source.subsample(KNN_PLAYS, rng).buffers(model.catalogue.vocabulary, rng), None)
    return Sessions.concatenate(parts) if parts else None


def _facts(
    systems: dict[str, dict[str, float]], model: Bundle, note: str, scored: str
) -> EvaluateFacts:
    likelihood = {k: v for k, v in systems["network"].items() if k == "log_likelihood"}
    metrics = systems[served(model)] | likelihood
    return EvaluateFacts(metrics=metrics, systems=systems, blend=note, scored=scored)
