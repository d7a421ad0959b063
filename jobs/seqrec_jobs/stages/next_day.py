"""Score earlier versions on the first day that they had not seen, once its logs are in."""

import logging
from datetime import timedelta

from seqrec_jobs.gate.contest import sources
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.models import open_model
from seqrec_jobs.registry.scores import log_next_day, next_day_of
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import FileFacts
from seqrec_jobs.storage.records import DatasetRecord, IngestRecord
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.transforms.cases import drawn_cases
from seqrec_model.errors import SeqrecError
from seqrec_model.evaluation.scoring import scores_of

log = logging.getLogger("seqrec")
CASES, DAYS_BACK, MOST_VERSIONS = 4000, 14, 4
FIGURES = tuple(f"{n}{end}" for n in ("hit_rate_20", "mrr_20") for end in ("", "_low", "_high"))


def score_next_days(run: Run, registry: Registry) -> None:
    """Logs that the gate doubts would blame a model for their own faults, so those can wait."""
    check = run.record(DatasetRecord).check
    if run.options.sweep or check.faults or check.differences:
        return
    tables = [run.store.get(FileFacts, key) for key in run.record(IngestRecord).cache_keys]
    due = [
        v for v in registry.versions() if v.as_of not in check.left_out and _due(run, registry, v)
    ]
    for version in sorted(due, key=lambda version: not version.served)[:MOST_VERSIONS]:
        most = min(CASES, run.settings.evaluate.cases)
        if drawn := drawn_cases(tables, [day_number(version.as_of)], run.settings, most):
            try:
                scores = scores_of(open_model(run.config, version.number), drawn.cases)
            except SeqrecError as error:  # a damaged version is no reason for tonight to fail
                log.warning("Version %d is not scored on its next day: %s", version.number, error)
                continue
            if count := int(scores.positive.sum()):
                figures = {name: scores.figures("served")[name] for name in FIGURES}
                log_next_day(registry, version, figures | {"cases": count})


def _due(run: Run, registry: Registry, version: Version) -> bool:
    recent = run.as_of - timedelta(days=DAYS_BACK) <= version.as_of < run.as_of
    ours = sources(run.settings)["input.path"]
    same_logs = version.served or version.sources.get("input.path", ours) == ours
    found = recent and same_logs and registry.run(version.run_id)
    return bool(found and not next_day_of(found.data.metrics))
