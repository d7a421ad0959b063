"""Which settings decide the model."""

from dataclasses import asdict
from typing import Any

from seqrec_jobs.config.loading import flatten
from seqrec_jobs.config.settings import Settings

OPERATIONAL = (
    *("input.path", "input.table", "input.tracks", "input.max_rejected_share"),
    *("promote.", "publish."),
    *("schedule.", "spark.", "storage.", "mlflow.", "train.queue", "train.nodes"),
    *("train.rendezvous", "train.processes", "train.timeout_minutes", "train.checkpoint_minutes"),
    "train.device",
)
"""Settings that say where and how a model is made, not which model."""


def recipe(settings: Settings) -> dict[str, Any]:
    """Return, by dotted key, the settings that decide which model is made."""
    flat = flatten(asdict(settings))
    return {key: value for key, value in flat.items() if not key.startswith(OPERATIONAL)}
