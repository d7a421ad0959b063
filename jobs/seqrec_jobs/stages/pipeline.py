"""The stages in order. A stage's task, command, module and function share its name."""

import logging
import time
import uuid
from datetime import UTC, date, datetime, timedelta
from importlib import import_module

from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.stages import STAGES
from seqrec_jobs.spark.cluster import Cluster, stop_spark
from seqrec_jobs.storage import files
from seqrec_jobs.storage.leases import working
from seqrec_jobs.storage.records import PromoteRecord, Record
from seqrec_jobs.storage.runs import Options, Run
from seqrec_model.errors import SeqrecError, TransientError

log = logging.getLogger("seqrec")


class RefusedError(SeqrecError):
    """The gate has kept the champion, and someone should look at why."""


def run_stage(run: Run, name: str, started: float | None = None) -> Record | None:
    started = started or time.monotonic()
    if run.as_of > datetime.now(UTC).date() + timedelta(days=1):  # no night could then follow it
        raise SeqrecError(f"{run.as_of} is in the future. A run's date is tomorrow at the latest.")
    with working(run.config, name):
        log.info("[%s] %s", name, STAGES[name].help)
        record: Record | None = getattr(import_module(f"seqrec_jobs.stages.{name}"), name)(run)
        if record is not None:
            record = record.model_copy(
                update={"stage_seconds": round(time.monotonic() - started, 2)}
            )
            run.save(record)
        if name in ("evaluate", "promote"):
            from seqrec_jobs.registry.tracking import describe

            describe(run, of_version=name == "promote")
    if isinstance(record, PromoteRecord) and record.alarm:
        raise (TransientError if record.transient else RefusedError)(record.alarm)
    return record


def run_alone(run: Run, name: str) -> Record | None:
    """Run one stage, and give Spark's executors back."""
    try:
        return run_stage(run, name)
    finally:
        stop_spark()


def run_stages(config: Config, as_of: date | None, options: Options, last: str) -> Run:
    """Run the stages up to `last`, and prune if that gave a verdict, as the DAG does.

    `as_of` defaults to the day after the newest day of real listening.
    """
    from seqrec_jobs.stages.ingest import day_after_listening
    from seqrec_jobs.stages.prune import prune_nightly

    if config.settings.train.nodes > 1:
        raise SeqrecError(
            "Several train.nodes need the DAG, or `seqrec train --node-rank N` on each."
        )
    if config.settings.train.device == "cuda":  # say so now, not after the Spark stages
        from seqrec_model.training.distributed import device_type

        device_type(config.settings.train)
    files.absolute(config.settings.publish.path)  # likewise of an address that cannot be used
    names, started = list(STAGES), time.monotonic()
    try:
        as_of = as_of or day_after_listening(config, Cluster(config.settings))
        run = Run(config, as_of, uuid.uuid4().hex, options)
        for name in names[: names.index(last) + 1]:
            if not STAGES[name].on_spark:
                stop_spark()
            run_stage(run, name, started if name == "ingest" else None)
    except RefusedError:
        prune_nightly(config)
        raise
    finally:
        stop_spark()
    if run.find(PromoteRecord):
        prune_nightly(config)
    return run
