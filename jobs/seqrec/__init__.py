"""Use a seqrec model from Python. Needs no Spark, Airflow or Java."""

from pathlib import Path

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.registry.models import open_model
from seqrec_model.errors import RequestError, SeqrecError
from seqrec_model.inference.session import Answer, Session, Track
from seqrec_model.recommender import Recommender

__all__ = ["Answer", "Recommender", "RequestError", "SeqrecError", "Session", "Track", "load"]


def load(
    model: str | int | Path = "champion",
    *,
    home: str | Path | None = None,
    config: str | Path | None = None,
) -> Recommender:
    """Load a model by alias, version or folder. A folder is a `Path`, or text with a slash.

    `home` and `config` are as `--home` and `--config`.
    """
    return open_model(load_config(home, config), model)
