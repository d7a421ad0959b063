"""Figures that versions get after their own run: on the next day's plays, or on any log."""

from datetime import date, timedelta

from mlflow.entities import Param

from seqrec_jobs.config.markdown import bullets
from seqrec_jobs.registry.client import Registry, Version
from seqrec_jobs.registry.plots import nights
from seqrec_jobs.registry.tracking import NOTE, log_metrics
from seqrec_jobs.storage.facts import Figures

NEXT_DAY = "next_day."
CHARTED_NIGHTS = 90


def next_day_of(metrics: Figures) -> Figures:
    return {k.removeprefix(NEXT_DAY): v for k, v in metrics.items() if k.startswith(NEXT_DAY)}


def log_next_day(registry: Registry, version: Version, figures: Figures) -> None:
    log_metrics(registry, version.run_id, {NEXT_DAY + k: v for k, v in figures.items()})


def chart_nights(registry: Registry, run_id: str, as_of: date) -> None:
    """Draw the champions up to a date. Runs outlast pruning, so it goes by those."""
    wanted = f"metrics.`{NEXT_DAY}cases` > 0 and tags.promotion LIKE 'promoted%'"
    found = registry.client.search_runs([registry.experiment_id], wanted, max_results=1000)
    figures = {
        date.fromisoformat(run.data.tags["as_of"]): next_day_of(run.data.metrics)
        for run in reversed(found)  # so that a date's last champion stands
        if "as_of" in run.data.tags
    }
    first = as_of - timedelta(days=CHARTED_NIGHTS)
    if figures := {day: values for day, values in figures.items() if first <= day < as_of}:
        registry.client.log_figure(run_id, nights(figures), "plots/nights.png")


def log_scoring(
    registry: Registry, name: str, given: dict[str, str], figures: Figures, lines: list[str]
) -> str:
    """Log a call of `seqrec score`. Return the run's id."""
    client, tags = (
        registry.client,
        {NOTE: bullets(lines), "scored": given["plays"], "kind": "score"},
    )
    run_id = str(client.create_run(registry.experiment_id, tags=tags, run_name=name).info.run_id)
    client.log_batch(run_id, params=[Param(key, value) for key, value in given.items()])
    log_metrics(registry, run_id, figures)
    client.set_terminated(run_id)
    return run_id
