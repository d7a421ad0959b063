"""Prometheus metrics, summed over the workers through files in PROMETHEUS_MULTIPROC_DIR."""

from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from seqrec_jobs.serving.live import Live

BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


def _gauge(name: str, meaning: str) -> Gauge:
    return Gauge(f"seqrec_{name}", meaning, multiprocess_mode="mostrecent")


REQUESTS = Counter("seqrec_requests", "Requests, by path and status", ["path", "status"])
SECONDS = Histogram("seqrec_request_seconds", "Time to answer", ["path"], buckets=BUCKETS)
UNKNOWN_TRACKS = Counter("seqrec_unknown_tracks", "Tracks in requests that the model lacks")
VERSION = _gauge("model_version", "The version that answers")
AGE = _gauge("model_age_seconds", "Time since the end of the plays that it learnt from")
BEHIND = _gauge("model_behind", "1 while MLflow is away, or the alias's version cannot be used")


def observe(live: Live) -> None:
    recommender = live.recommender
    VERSION.set(recommender.version or 0)
    BEHIND.set(bool(live.problem))
    if as_of := recommender.model.about.as_of:
        AGE.set((datetime.now(UTC) - datetime.fromisoformat(f"{as_of}T00:00Z")).total_seconds())


def exposition() -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
