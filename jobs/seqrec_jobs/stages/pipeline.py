"""The stages in order. A stage's task, command, module and function share its name."""

import logging
import time
import uuid
from datetime import UTC, date, datetime, timedelta
from importlib import import_module

from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.stages import STAGES
from seqrec_jobs.spark.cluster import Cluster, stop_spark
from seqrec_jobs.storage.days import time_of
from seqrec_jobs.storage.leases import holders, lease
from seqrec_jobs.storage.records import Record
from seqrec_jobs.storage.runs import Options, Run
from seqrec_jobs.storage.tables import Store
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


def run_stage(run: Run, name: str, started: float | None = None) -> Record | None:
    started = started or time.monotonic()
    if run.as_of > datetime.now(UTC).date() + timedelta(days=1):  # no night could then follow it
        raise SeqrecError(f"{run.as_of} is in the future. A run's date is tomorrow at the latest.")
    with lease(run.store, name):
        while "prune" in holders(run.store):
            time.sleep(1)
        log.info("[%s] %s", name, STAGES[name].help)
        record: Record | None = getattr(import_module(f"seqrec_jobs.stages.{name}"), name)(run)
        if record is not None:
            record = record.model_copy(
                update={"stage_seconds": round(time.monotonic() - started, 2)}
            )
            run.save(record)
    return record


def run_stages(config: Config, as_of: date | None, options: Options, last: str) -> Run:
    """Run the stages up to `last`. `as_of` defaults to the day after the newest play."""
    if config.settings.train.nodes > 1:
        raise SeqrecError(
            "Several train.nodes need the DAG, or `seqrec train --node-rank N` on each."
        )
    if config.settings.train.device == "cuda":  # say so now, not after the Spark stages
        from seqrec_model.training.distributed import device_type

        device_type(config.settings.train)
    names, started = list(STAGES), time.monotonic()
    try:
        run = Run(config, as_of or _day_after_newest_play(config), uuid.uuid4().hex, options)
        for name in names[: names.index(last) + 1]:
            if not STAGES[name].on_spark:
                stop_spark()
            run_stage(run, name, started if name == "ingest" else None)
    finally:
        stop_spark()
    return run


def _day_after_newest_play(config: Config) -> date:
    from seqrec_jobs.stages.ingest import ingested

    with lease(Store.of(config), "ingest"):
        found = ingested(config, Cluster(config.settings))
    if found.newest is None:
        rows = f"{found.rows:,} rows, but none is a play" if found.rows else "no rows"
        raise SeqrecError(f"No plays in {config.settings.input.path}: it has {rows}.")
    return time_of(found.newest).date() + timedelta(days=1)
