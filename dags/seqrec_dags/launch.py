"""How a task starts a `seqrec` command."""

import json
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import BaseOperator, BaseSensorOperator, Connection, Context, conf
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from seqrec_dags.form import RunForm
from seqrec_dags.outcome import MlflowLink, places, python_of, reported
from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import LOCAL_SPARK, NOT_YET

OWN_MASTER = "seqrec_spark_master"
"""The connection that stands for `spark.master` when `spark.conn_id` is empty."""


def command_line(config: Config, command: str, context: Context) -> list[str]:
    """Return what follows `seqrec` for one command of the current run."""
    # `prune` follows a run that failed for its answers too, so it must not read them.
    answers = [] if command == "prune" else RunForm.of(context).arguments(command)
    if command == "evaluate" and (base := config.settings.schedule.ui_url or _base_url()):
        run = context["dag_run"]
        answers.append(f"--link={base.rstrip('/')}/dags/{run.dag_id}/runs/{quote(run.run_id)}")
    return [command, *places(config), *answers]


def _base_url() -> str:
    return str(conf.get("api", "base_url", fallback=None) or "").strip("/")


class CommandOperator(BaseOperator):
    """Run one command without a shell."""

    ui_color = "#d8ecf8"

    def __init__(
        self, *, config: Config, command: str, options: Sequence[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.config, self.command, self.options = config, command, options
        self.hook: SubprocessHook | None = None

    def launch(self, context: Context, command: str, *options: str) -> int:
        """Return the exit code, unless that is a failure."""
        self.hook = SubprocessHook()
        arguments = [*command_line(self.config, command, context), *options]
        with reported(self, context):
            code, line = self.hook.run_command(
                [python_of(self.config), "-m", "seqrec_jobs", *arguments]
            )
            if code and (command, code) != ("wait", NOT_YET):
                raise AirflowException(f"{command} ended with exit code {code}: {line}")
        return int(code)

    def execute(self, context: Context) -> None:
        self.launch(context, self.command, *self.options)

    def on_kill(self) -> None:
        if self.hook and self.hook.sub_process and self.hook.sub_process.poll() is None:
            self.hook.send_sigterm()


class LinkedOperator(CommandOperator):
    """A command by whose end the run is in MLflow."""

    operator_extra_links = (MlflowLink(),)


class WaitForLogs(BaseSensorOperator, CommandOperator):
    """Hold a scheduled run until the day's logs are in. Other runs take the logs as they are."""

    def poke(self, context: Context) -> bool:
        request = RunForm.of(context)
        if request.run_type == "scheduled":
            return self.launch(context, self.command, "--minutes=0") == 0
        if request.overrides:
            self.launch(context, "settings", "--json")  # checks them
        return True


class SparkCommandOperator(SparkSubmitOperator):
    """Run one command under `spark-submit`."""

    def __init__(self, *, config: Config, command: str, **kwargs: Any) -> None:
        super().__init__(
            conn_id=config.settings.spark.conn_id or OWN_MASTER,
            name=f"seqrec {command}",
            driver_memory=config.settings.spark.driver_memory,
            **kwargs,
        )
        self.config, self.command = config, command

    def execute(self, context: Context) -> None:
        python, spark = python_of(self.config), self.config.settings.spark
        # For a team's cluster, their own `spark-submit` comes first, with their defaults.
        folders = [str(Path(python).parent), os.environ["PATH"]]
        os.environ["PATH"] = os.pathsep.join(folders[::-1] if spark.conn_id else folders)
        os.environ["PYSPARK_DRIVER_PYTHON"] = python
        os.environ.setdefault("PYSPARK_PYTHON", python)
        own = {"conn_type": "spark", "host": spark.master}
        os.environ[f"AIRFLOW_CONN_{OWN_MASTER.upper()}"] = json.dumps(own)
        if not spark.conn_id and spark.master.startswith("local"):
            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"  # nothing else needs to reach this Spark
            self.conf = dict(LOCAL_SPARK)
        master = Connection.get(self._conn_id).host  # raises where the provider would try YARN
        if "k8s" in (master or "") and not find_spec("kubernetes"):
            raise AirflowFailException(
                "Spark on Kubernetes needs the extra seqrec[kubernetes] on Airflow's workers."
            )
        self.application = str(Path(__file__).with_name("spark_main.py"))
        self.application_args = command_line(self.config, self.command, context)
        with reported(self, context):
            super().execute(context)
