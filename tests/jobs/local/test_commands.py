import json

import pytest

from seqrec_jobs.config.schedule import NOT_YET
from tests import calling


@pytest.fixture
def seqrec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: calling.called(*line.split(), "--home=home")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backfill 2024-12-03 2024-12-01", "is after TO"),
        ("backfill 2024-12-01 2999-01-01", "in the future"),
        ("backfill 2024-12-01 monday", "not a date"),
        ("backfill 2024-12-01 2024-12-03", "where the logs are"),
        ("backfill 2024-12-01 2024-12-03 --input x --set schedule.cron=nightly", "a cron line"),
        ("up --airflow-port 70000", "Cannot use port 70000"),
        ("demo --input missing.csv", "missing.csv"),
        ("demo --set mlflow.tracking_uri=sqlite:///real.db", "cannot replace a real champion"),
    ],
)
def test_a_mistake_is_explained(line, message, seqrec):
    done = seqrec(line)
    assert done.code
    assert message in f"{done.code}{done.log}"


def test_the_demo_leaves_a_real_home_alone(tmp_path, seqrec):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "mlflow.db").write_text("a year of models")
    assert "is in use" in seqrec("demo").code
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["mlflow.db"]


def test_logs_have_arrived_once_they_reach_the_end_of_the_day(tmp_path, seqrec):
    def deliver(name, played_at):
        (tmp_path / "logs" / name).write_text(f"user_id,track_id,played_at\nu,t,{played_at}\n")

    line = "wait --as-of 2024-12-11 --input logs --minutes 0 --json"
    (tmp_path / "logs").mkdir()
    assert seqrec(line).code == NOT_YET
    deliver("morning.csv", "2024-12-10T09:00:00Z")
    assert seqrec(line).code == NOT_YET
    deliver("evening.csv", "2024-12-10T23:00:00Z")
    assert json.loads(seqrec(line).output) == {"newest_play": "2024-12-10T23:00:00+00:00"}
