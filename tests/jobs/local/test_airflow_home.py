import sqlite3
import stat
import subprocess
import sys

import pytest

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.local.airflow_home import AirflowHome, InUseError
from seqrec_model.errors import SeqrecError

DATABASE = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"


def home_with(folder, *overrides):
    return AirflowHome(load_config(folder, None, overrides))


def test_credentials_are_private_random_and_kept(tmp_path):
    home, other = home_with(tmp_path / "a"), home_with(tmp_path / "b")
    with home.claim():
        home.write()
    other.write()
    password = home.password()
    home.write()
    assert home.password() == password != other.password()
    modes = [stat.S_IMODE(p.stat().st_mode) for p in (home.folder, home.passwords, home.settings)]
    assert modes == [0o700, 0o600, 0o600]


def test_one_command_at_a_time_runs_a_homes_airflow(tmp_path):
    with home_with(tmp_path).claim(), pytest.raises(InUseError), home_with(tmp_path).claim():
        pass


def test_tasks_get_the_same_settings_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = ["input.path=logs/*.csv", "storage.root=s3://b/t", 'input.columns.user_id=a "b"']
    home = home_with("home", *overrides, "train.epochs=3", "mlflow.tracking_uri=sqlite:///m.db")
    home.write()
    settings = load_config(home.config.home, home.settings).settings
    assert (settings.input.path, settings.storage.root) == (f"{tmp_path}/logs/*.csv", "s3://b/t")
    assert settings.mlflow.tracking_uri == f"sqlite:///{tmp_path}/m.db"
    assert (settings.input.columns, settings.train.epochs) == ({"user_id": 'a "b"'}, 3)


def test_variables_meant_for_another_airflow_do_not_lead_to_it(tmp_path, monkeypatch):
    for name in (DATABASE, f"{DATABASE}_ASYNC", "AIRFLOW_HOME", "AIRFLOW__API__HOST"):
        monkeypatch.setenv(name, "elsewhere")
    monkeypatch.setenv("AIRFLOW__CORE__PARALLELISM", "9")
    environment = home_with(tmp_path).environment(8080, nightly=True)
    assert "elsewhere" not in environment.values()
    assert environment["AIRFLOW__CORE__PARALLELISM"] == "9"


def test_a_postgres_url_gets_the_installed_drivers(tmp_path):
    home = home_with(tmp_path, "schedule.database=postgres://me@db/airflow?sslmode=require")
    environment = home.environment(8080, nightly=True)
    assert environment[DATABASE] == "postgresql+psycopg2://me@db/airflow?sslmode=require"
    assert environment[f"{DATABASE}_ASYNC"] == "postgresql+asyncpg://me@db/airflow?ssl=require"


@pytest.mark.parametrize(
    ("url", "message"),
    [("mysql://me:secret@db/a", "must be like"), ("postgres://me:secret@db/m", "same database")],
)
def test_a_wrong_database_is_explained_without_its_password(url, message, tmp_path):
    mlflow = "mlflow.tracking_uri=postgresql://me:secret@db/m"
    with pytest.raises(SeqrecError, match=message) as error:
        home_with(tmp_path, f"schedule.database={url}", mlflow).environment(8080, nightly=True)
    assert "secret" not in str(error.value)


READ_THEN_WRITE = """
import sqlite3, sys, threading
from sqlalchemy import create_engine, text
scheduler = sqlite3.connect(sys.argv[1], check_same_thread=False)
with create_engine(f"sqlite:///{sys.argv[1]}").begin() as backfill:
    scheduler.execute("insert into runs values ('night')")
    threading.Timer(1, scheduler.commit).start()
    with backfill.begin_nested():
        backfill.execute(text("select * from runs")).all()
        backfill.execute(text("insert into runs values ('backfill')"))
"""


@pytest.mark.parametrize(
    ("preamble", "rows"), [("", 1), ("import seqrec_jobs.local.sqlite_locks", 2)]
)
def test_a_backfill_waits_for_the_schedulers_lock_instead_of_failing(preamble, rows, tmp_path):
    database = sqlite3.connect(tmp_path / "db")
    database.executescript("pragma journal_mode=wal; create table runs (name)")
    command = [sys.executable, "-c", preamble + READ_THEN_WRITE, tmp_path / "db"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert database.execute("select count(*) from runs").fetchone() == (rows,)
    assert ("database is locked" in errors) == (rows == 1)
    database.close()
