"""Run the nightly DAG for past dates, as an Airflow backfill."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

from seqrec_jobs.config.loading import Config, dotted_keys, load_config
from seqrec_jobs.config.schedule import DAG_ID, FIXED
from seqrec_jobs.local.airflow_api import DAG, Airflow, Json, RefusedError
from seqrec_jobs.local.airflow_home import AirflowHome, InUseError
from seqrec_jobs.local.snapshot import portable
from seqrec_jobs.local.up import running_airflow
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Day:
    as_of: str
    trains: bool


def backfill(
    config: Config, first: date, last: date, *, train: str, reprocess: bool, dry_run: bool
) -> list[Day]:
    """Return the dates that ran, or would. Those done before are left, unless `reprocess`."""
    if first > last:
        raise SeqrecError(f"FROM ({first}) is after TO ({last}).")
    if last > datetime.now(UTC).date():
        raise SeqrecError(f"{last} is in the future. A backfill can go up to today, in UTC.")
    with _airflow(config, dry_run=dry_run) as airflow:
        overrides = _overrides(config, airflow.home)
        request = {
            "dag_id": DAG_ID,
            "from_date": f"{first}T00:00:00Z",
            "to_date": f"{last}T23:59:59Z",  # midnight would leave out that day's run
            "max_active_runs": 1,
            "reprocess_behavior": "completed" if reprocess else "failed",
            "dag_run_conf": {"train": train, "reprocess": reprocess, "overrides": overrides},
        }
        if not dry_run:
            _wait_for_earlier_backfill(airflow)
        planned = airflow.call("POST", "backfills/dry_run", request)["backfills"]
        moments = [run["logical_date"] for run in planned]
        if dry_run or not moments:
            training = {"all": moments, "last": moments[-1:], "none": []}[train]
            return [Day(moment[:10], moment in training) for moment in moments]
        if airflow.call("GET", DAG)["is_paused"]:
            raise SeqrecError(f"{DAG_ID} is paused. Switch it on in the UI of `seqrec up`.")
        number = airflow.call("POST", "backfills", request)["id"]
        try:
            return _follow(airflow, moments)
        except (KeyboardInterrupt, SystemExit):
            with suppress(RefusedError):
                airflow.call("PUT", f"backfills/{number}/cancel")
            log.info("Cancelled the dates that had not started.")
            raise


@contextmanager
def _airflow(config: Config, *, dry_run: bool) -> Iterator[Airflow]:
    """Use the Airflow of `seqrec up`, or run one that starts no nightly run meanwhile."""
    home = AirflowHome(config)
    with ExitStack() as stack:
        try:
            stack.enter_context(home.claim())
        except InUseError:
            if not home.addresses.exists():
                raise
            log.info("Using the Airflow of `seqrec up`, with the settings that it started with")
            airflow = Airflow(home, json.loads(home.addresses.read_text())["airflow"])
            stack.callback(airflow.client.close)
        else:
            _require_input(config.settings.input.logs)
            airflow = stack.enter_context(running_airflow(home, scheduler=not dry_run))
        yield airflow


def _overrides(config: Config, home: AirflowHome) -> list[str]:
    """Turn `--set` and `--input` into answers to the trigger form."""
    mine = portable(config.settings)
    running = portable(load_config(config.home, home.settings).settings)
    _require_input(config.settings.input.logs or running["input.path"] or running["input.table"])
    keys = sorted(dotted_keys(config.overrides))
    inputs = "input.path", "input.table", "input.tracks"
    keys += [key for key in inputs if mine[key] not in ("", running[key])]
    for key in keys:
        if key.startswith(FIXED) and mine[key] != running[key]:
            raise SeqrecError(f"To change {key}, start `seqrec up` again with it.")
    return [f"{key}={mine[key]}" for key in dict.fromkeys(keys) if not key.startswith(FIXED)]


def _require_input(path: str) -> None:
    if not path:
        raise SeqrecError("Say where the logs are, with --input or input.path or input.table.")


def _wait_for_earlier_backfill(airflow: Airflow) -> None:
    """Airflow runs one at a time, and takes half a minute to notice that one has ended."""

    def busy() -> bool:
        newest = airflow.call("GET", "backfills", dag_id=DAG_ID, order_by="-id", limit=1)
        return any(not backfill["completed_at"] for backfill in newest["backfills"])

    if busy():
        log.info("Waiting for an earlier backfill to end; Airflow's UI can cancel it")
    while busy():
        airflow.pause()


def _follow(airflow: Airflow, moments: list[str]) -> list[Day]:
    days, failures = [], []
    for number, moment in enumerate(moments, start=1):
        as_of = moment[:10]
        log.info("%s (%d of %d)", as_of, number, len(moments))
        tasks = airflow.follow(_run_at(airflow, moment)["dag_run_id"])
        days.append(Day(as_of, tasks["train"]["state"] == "success"))
        if failure := airflow.failure(tasks):
            failures.append(f"{as_of}: {failure}")
    if failures:
        summary = f"{len(failures)} of {len(days)} dates failed; the same command retries them."
        raise SeqrecError("\n".join([summary, *failures]))
    return days


def _run_at(airflow: Airflow, moment: str) -> Json:
    found = airflow.call("GET", f"{DAG}/dagRuns", logical_date_gte=moment, logical_date_lte=moment)
    return dict(found["dag_runs"][0])
