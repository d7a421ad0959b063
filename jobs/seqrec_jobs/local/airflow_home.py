"""The files and environment of the Airflow that belongs to one home."""

import fcntl
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from seqrec_jobs.config.loading import Config, with_driver
from seqrec_jobs.config.schedule import DAG_ID
from seqrec_jobs.local.server import LOOPBACK
from seqrec_jobs.local.snapshot import write_private, write_settings
from seqrec_jobs.storage.home import make_private
from seqrec_model.errors import SeqrecError

USER = "admin"
USUAL_PORTS = 8080, 5000
LOCKS, FORMAT_1_LOCKS = "seqrec_jobs.local.sqlite_locks", "seqrec_jobs.stack.sqlite_locks"

DAG_FILE = '''"""The Airflow DAG of this home. Written afresh each time that Airflow starts."""

from pathlib import Path

from seqrec_dags.nightly import nightly_dag

airflow_home = Path(__file__).parents[1]
dag = nightly_dag(home=airflow_home.parent, settings=airflow_home / "settings.toml")
'''

TUNING = {
    "CORE__LOAD_EXAMPLES": False,
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
    "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": 0,
    "CORE__DAGBAG_IMPORT_TIMEOUT": 240,  # training may be using every core
    "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": 300,
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,  # the DAG changes only at a start
    "DAG_PROCESSOR__PRINT_STATS_INTERVAL": 0,
    "WORKERS__EXECUTION_API_TIMEOUT": 60,
    "LOGGING__NAMESPACE_LEVELS": "http.access=WARNING",
    "LOGGING__COLORED_CONSOLE_LOG": False,
    "API__INSTANCE_NAME": "seqrec",
    "API__ENABLE_SWAGGER_UI": False,  # it loads scripts from the internet
}
"""Airflow's settings that an `AIRFLOW__...` variable of the user's may change."""


class InUseError(SeqrecError):
    """Another command runs this home's Airflow."""


class AirflowHome:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = config.home / "airflow"
        self.logs = self.folder / "logs"
        self.lock = self.folder / "lock"
        self.settings = self.folder / "settings.toml"
        self.passwords = self.folder / "passwords.json"
        self.addresses = self.folder / "addresses.json"
        """Written by `seqrec up` once its servers answer, and gone when they stop."""
        self.ports = USUAL_PORTS
        """Where the links between Airflow's UI and MLflow's lead."""

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the only command that runs this Airflow."""
        make_private(self.config)
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o700)
        with self.lock.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InUseError(
                    f"Airflow already runs for {self.config.home}. Stop that `seqrec up`, or let "
                    "that backfill or demo finish."
                ) from None
            self.addresses.unlink(missing_ok=True)
            try:
                yield
            finally:
                self.addresses.unlink(missing_ok=True)

    def write(self) -> None:
        given, (airflow, mlflow) = (
            self.config.settings,
            (f"http://{LOOPBACK}:{n}" for n in self.ports),
        )
        schedule = replace(given.schedule, ui_url=given.schedule.ui_url or airflow)
        tracking = replace(given.mlflow, ui_url=self.config.mlflow_ui or mlflow)
        write_settings(self.settings, replace(given, schedule=schedule, mlflow=tracking))
        write_private(self.folder / "dags" / f"{DAG_ID}.py", DAG_FILE)
        local_settings = self.folder / "config" / "airflow_local_settings.py"
        text = local_settings.read_text() if local_settings.exists() else f"import {LOCKS}\n"
        write_private(local_settings, text.replace(FORMAT_1_LOCKS, LOCKS))  # keeps the user's lines
        if not self.passwords.exists():
            write_private(self.passwords, json.dumps({USER: secrets.token_urlsafe(18)}))

    def password(self) -> str:
        return str(json.loads(self.passwords.read_text())[USER])

    def environment(self, port: int, *, nightly: bool) -> dict[str, str]:
        """Return the servers' variables. None of the user's can point them at another Airflow."""
        address = f"http://{LOOPBACK}:{port}"
        database = self._database()
        tuning = TUNING | {"CORE__PARALLELISM": 3 + self.config.settings.train.nodes}
        fixed = {
            "DATABASE__SQL_ALCHEMY_CONN": database,
            "DATABASE__SQL_ALCHEMY_CONN_ASYNC": _async_url(database),
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__DAGS_FOLDER": self.folder / "dags",
            "CORE__EXECUTION_API_SERVER_URL": f"{address}/execution/",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": False,
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.passwords,
            "LOGGING__BASE_LOG_FOLDER": self.logs,
            # airflow.cfg has these two as they were at the first start, before any move.
            "LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": self.logs / "dag_processor",
            "CORE__PLUGINS_FOLDER": self.folder / "plugins",
            "API__HOST": LOOPBACK,
            "API__PORT": port,
            "SCHEDULER__USE_JOB_SCHEDULE": nightly,
            "SCHEDULER__ENABLE_HEALTH_CHECK": False,  # it would listen on every interface
        }
        no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return {
            **{f"AIRFLOW__{key}": str(value) for key, value in tuning.items()},
            **os.environ,
            **{f"AIRFLOW__{key}": str(value) for key, value in fixed.items()},
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW_CONFIG": str(self.folder / "airflow.cfg"),
            "no_proxy": ",".join(filter(None, [no_proxy, LOOPBACK])),
        }

    def _database(self) -> str:
        url = self.config.settings.schedule.database
        if not url:
            return f"sqlite:///{self.folder / 'airflow.db'}?timeout=60"
        if not re.match(r"postgres(ql)?(\+\w+)?://", url):
            raise SeqrecError("schedule.database must be like postgresql://USER@HOST/NAME.")
        if url.partition("://")[2] == self.config.tracking_uri.partition("://")[2]:
            raise SeqrecError(
                "schedule.database and mlflow.tracking_uri name the same database, where their "
                "tables would clash. Give each its own."
            )
        return with_driver(url)


def _async_url(url: str) -> str:
    """Name the same database for the drivers of Airflow's API."""
    rest = url.partition(":")[2]
    if url.startswith("sqlite"):
        return f"sqlite+aiosqlite:{rest}"
    return f"postgresql+asyncpg:{re.sub(r'(?<=[?&])sslmode=', 'ssl=', rest)}"
