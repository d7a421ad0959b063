"""`seqrec up`: a scheduled night, backfills, late logs and a stop in mid-run."""

import secrets
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from seqrec_jobs.config.loading import with_driver
from seqrec_jobs.local.airflow_api import DAG
from tests import calling, changes
from tests.e2e import services
from tests.e2e.stack import listens, until, up, versions, write_settings
from tests.running import seqrec

pytestmark = pytest.mark.slow

STARTED = datetime.now(UTC)
NIGHT = STARTED - timedelta(hours=1)
CRON = f"{NIGHT.minute} {NIGHT.hour} * * *"  # due now, and not again while the tests run
DAYS = [str(NIGHT.date() - timedelta(days=back)) for back in (3, 2, 1, 0)]


def withhold_last_day(source, folder):
    """Move the last day's logs away, and return the function that delivers them."""
    place = Path(source["path"]) / f"date={DAYS[2]}"
    late = place.rename(folder / "late")
    return lambda: late.rename(place)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_scheduled_night_and_a_three_day_backfill(database, tmp_path):
    home, password = tmp_path / "home", secrets.token_hex(12)
    source = listens(tmp_path / "logs", f"--end={DAYS[3]}")
    deliver = withhold_last_day(source, tmp_path)
    with ExitStack() as stack:
        urls = ["", f"sqlite:///{home}/mlflow.db"]
        if database == "postgres":
            urls = stack.enter_context(services.postgres(password, "airflow", "mlflow"))
        schedule, mlflow = {"cron": CRON, "database": urls[0]}, {"tracking_uri": urls[1]}
        write_settings(home / "seqrec.toml", input=source, schedule=schedule, mlflow=mlflow)
        running = stack.enter_context(up(home))

        def state(task):
            return running.airflow.tasks(night)[task]["state"]

        (night,) = until(lambda: running.runs("scheduled"))
        until(lambda: state("wait") == "up_for_reschedule")
        assert state("ingest") is None
        deliver()
        addresses, lines = set(), set()
        while state("promote") is None:
            for seen, now in zip((addresses, lines), running.exposed(), strict=True):
                seen |= now
            running.airflow.pause(1)
        running.succeeds(night)
        assert addresses == {"127.0.0.1"}

        backfill = ["backfill", DAYS[0], DAYS[2], f"--home={home}"]
        plan = [{"as_of": day, "trains": day == DAYS[2]} for day in DAYS[:3]]
        assert seqrec(*backfill, "--dry-run")["dates"] == plan
        assert running.runs("backfill") == []
        assert seqrec(*backfill)["dates"] == plan
        assert seqrec(*backfill, "--dry-run")["dates"] == []
        assert versions(with_driver(urls[1])) == ([DAYS[3], DAYS[2]], 1)

    assert (home / "airflow" / "airflow.db").exists() == (database == "sqlite")
    written = [running.output, *home.glob("airflow/logs/**/*.log"), *home.glob("artifacts/**/*")]
    assert [p for p in written if p.is_file() and password.encode() in p.read_bytes()] == []
    assert [line for line in lines if password in line] == []


def test_runs_train_one_at_a_time_and_the_night_overtakes_a_backfill(tmp_path):
    home, source = tmp_path / "home", listens(tmp_path / "logs", f"--end={DAYS[3]}")
    deliver = withhold_last_day(source, tmp_path)
    write_settings(home / "seqrec.toml", input=source, schedule={"cron": CRON})
    with up(home) as running:
        (night,) = until(lambda: running.runs("scheduled"))
        as_the_ui_sends = {
            "dag_id": "seqrec_nightly",
            "from_date": f"{DAYS[0]}T00:00:00Z",
            "to_date": f"{DAYS[1]}T23:59:59Z",
            "max_active_runs": 10,
            "dag_run_conf": {"train": "all"},
        }
        running.airflow.call("POST", "backfills", as_the_ui_sends)
        first, second = running.runs("backfill")
        until(lambda: running.airflow.tasks(first)["take_turn"]["state"] == "success")
        deliver()
        turns = [running.succeeds(run) for run in (first, night, second)]
    for earlier, later in pairwise(turns):
        assert earlier["promote"]["end_date"] < later["dataset"]["start_date"]
    assert versions(f"sqlite:///{home}/mlflow.db")[0] == [DAYS[0], DAYS[3], DAYS[1]]


def test_late_logs_and_a_mistyped_override_reach_whoever_is_on_call(tmp_path):
    home, source = tmp_path / "home", listens(tmp_path / "logs", f"--end={DAYS[0]}")
    schedule = {"cron": CRON, "wait_hours": 0.002, "retries": 2, "email": "oncall@example.com"}
    write_settings(home / "seqrec.toml", input=source, schedule=schedule)
    with (
        services.mail_server() as (connection, inbox),
        up(home, AIRFLOW_CONN_SMTP_DEFAULT=connection) as running,
    ):
        until(lambda: inbox)
        text = f"<b>{{{{ 6 * 7 }}}}$(touch {tmp_path}/ran)"
        tasks = running.airflow.follow(running.airflow.trigger(overrides=[f"train.epochs={text}"]))
        until(lambda: len(inbox) == 2)
    late, mistyped = (message.get_body().get_content() for message in inbox)
    assert (inbox[0]["To"], inbox[0]["Subject"]) == (
        schedule["email"],
        "seqrec_nightly: wait failed",
    )
    assert "timed out" in late
    assert "&lt;b&gt;{{ 6 * 7 }}$(touch" in mistyped
    assert text in running.airflow.failure(tasks)
    assert (tasks["wait"]["try_number"], tasks["ingest"]["state"]) == (1, "upstream_failed")
    assert not (tmp_path / "ran").exists()


def test_a_run_that_is_stopped_in_training_goes_on_after_a_restart(tmp_path):
    home, source = tmp_path / "home", listens(tmp_path / "logs", f"--end={DAYS[3]}")
    schedule = {"cron": CRON, "retries": 1, "retry_minutes": 0}
    slow = {"batch_events": 2}  # so that it outlasts the stop
    write_settings(home / "seqrec.toml", input=source, schedule=schedule, train=slow)
    with up(home) as running:
        (night,) = until(lambda: running.runs("scheduled"))
        until(lambda: any("--node-rank" in line for line in running.exposed()[1]))
    with up(home) as running:
        assert running.succeeds(night)["train"]["try_number"] == 2
        assert running.airflow.call("GET", f"{DAG}/dagRuns")["total_entries"] == 1
    assert versions(f"sqlite:///{home}/mlflow.db") == ([DAYS[3]], 1)


def test_a_manual_run_meets_the_same_gate_and_fails_although_prune_follows(tmp_path):
    home, source = tmp_path / "home", listens(tmp_path / "logs", f"--end={DAYS[3]}")
    write_settings(home / "seqrec.toml", input=source, schedule={"cron": CRON})
    calling.seqrec("run", f"--home={home}", f"--as-of={DAYS[2]}")
    [day] = Path(source["path"]).glob(f"date={DAYS[2]}/*")
    changes.in_seconds(pq.ParquetFile(day).read().to_pandas()).to_parquet(day)
    with up(home) as running:
        (night,) = until(lambda: running.runs("scheduled"))
        for run in (night, running.airflow.trigger(as_of=DAYS[3])):
            tasks = running.airflow.follow(run)
            assert f"{DAYS[2]} is unusual" in running.airflow.failure(tasks)
            assert tasks["prune"]["state"] == "success"
            assert running.airflow.call("GET", f"{DAG}/dagRuns/{run}")["state"] == "failed"
    assert versions(f"sqlite:///{home}/mlflow.db") == (DAYS[2:], 1)
