"""How a task starts a `seqrec` command."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import BaseOperator, BaseSensorOperator, Connection, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from seqrec_dags.form import RunForm
from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import LOCAL_SPARK, NOT_YET

OWN_MASTER = "seqrec_spark_master"
"""The connection that stands for `spark.master` when `spark.conn_id` is empty."""


def command_line(config: Config, command: str, context: Context) -> list[str]:
    """Return what follows `seqrec` for one command of the current run."""
    places = [f"--home={config.home}", f"--config={config.file}"]
    # `prune` follows a run that failed for its answers too, so it must not read them.
    answers = [] if command == "prune" else RunForm.of(context).arguments(command)
    return [command, *places, *answers]


def _python(config: Config) -> str:
    # Looked up as the task runs: a worker's Python need not be where the scheduler's is.
    return config.settings.schedule.python or sys.executable


class CommandOperator(BaseOperator):
    """Run one command without a shell. The task fails with the command's last line."""

    ui_color = "#d8ecf8"

    def __init__(
        self, *, config: Config, command: str, options: Sequence[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.config, self.command, self.options = config, command, options
        self.hook: SubprocessHook | None = None

    def launch(self, context: Context, command: str, *options: str) -> tuple[int, str]:
        """Return the exit code and the last line of output."""
        self.hook = SubprocessHook()
        arguments = command_line(self.config, command, context)
        python = _python(self.config)
        code, line = self.hook.run_command([python, "-m", "seqrec_jobs", *arguments, *options])
        return code, line

    def execute(self, context: Context) -> None:
        code, line = self.launch(context, self.command, *self.options)
        if code:
            raise AirflowException(f"{self.command} ended with exit code {code}: {line}")

    def on_kill(self) -> None:
        if self.hook and self.hook.sub_process and self.hook.sub_process.poll() is None:
            self.hook.send_sigterm()


class WaitForLogs(BaseSensorOperator, CommandOperator):
    """Hold a scheduled run until the day's logs are in. Other runs take the logs as they are."""

    def poke(self, context: Context) -> bool:
        request = RunForm.of(context)
        if request.run_type == "scheduled":
            code, line = self.launch(context, self.command, "--minutes=0")
            if code not in (0, NOT_YET):
                raise AirflowException(line)
            return code == 0
        if request.overrides:
            code, line = self.launch(context, "settings", "--json")
            if code:
                raise AirflowFailException(line)  # no retry cures a mistyped override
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
        python, spark = _python(self.config), self.config.settings.spark
        os.environ["PATH"] = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
        os.environ["PYSPARK_DRIVER_PYTHON"] = python
        os.environ.setdefault("PYSPARK_PYTHON", python)
        own = {"conn_type": "spark", "host": spark.master}
        os.environ[f"AIRFLOW_CONN_{OWN_MASTER.upper()}"] = json.dumps(own)
        if not spark.conn_id and spark.master.startswith("local"):
            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"  # nothing else needs to reach this Spark
            self.conf = dict(LOCAL_SPARK)
        Connection.get(self._conn_id)  # raises where the provider would quietly try YARN
        self.application = str(Path(__file__).with_name("spark_main.py"))
        self.application_args = command_line(self.config, self.command, context)
        super().execute(context)
