"""What a task makes of its command's end: a summary, a link, an asset event, or a failure."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from airflow.sdk import Asset, AssetAlias, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from seqrec_dags import SUMMARY
from seqrec_jobs.config.loading import Config
from seqrec_jobs.config.schedule import OUTCOME

COMMAND = re.compile(r"\bseqrec (status|preview|promote|prune|score|settings)\b")


def python_of(config: Config) -> str:
    # Looked up as the task runs: a worker's Python need not be where the scheduler's is.
    return config.settings.schedule.python or sys.executable


def places(config: Config) -> list[str]:
    return [f"--home={config.home}", f"--config={config.file}"]


def pasteable(text: str, config: Config) -> str:
    """Make each `seqrec` command in a text work from any folder and shell on a worker."""
    start = [python_of(config), "-m", "seqrec_jobs"]
    if (script := Path(start[0]).with_name("seqrec")).exists():
        start = [str(script)]
    return COMMAND.sub(lambda found: shlex.join([*start, found[1], *places(config)]), text)


def champion_of(config: Config) -> tuple[Asset, AssetAlias]:
    """Through an alias, the asset gets an event only when there is a new champion."""
    name = config.settings.mlflow.model_name
    return Asset(f"{name}_champion", group="model"), AssetAlias(f"{name}_promotions")


class MlflowLink(BaseOperatorLink):
    name = "MLflow run"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(getattr(operator, "mlflow_page", ""))


@contextmanager
def reported(operator: Any, context: Context) -> Iterator[None]:
    """Run a command inside this. If it says why it failed, the task fails with just that."""
    failure, config = None, operator.config
    with NamedTemporaryFile(prefix="seqrec-outcome-") as file:
        os.environ[OUTCOME] = file.name
        try:
            yield
        except AirflowException as error:
            failure = error
        told = json.loads(Path(file.name).read_text() or "{}")
    if told.get("story"):
        operator.mlflow_page = told["mlflow"]
        context["ti"].xcom_push(
            SUMMARY, {key: told[key] for key in ("story", "mlflow", "promoted")}
        )
        operator.log.info("The run so far:\n%s", "\n".join(told["story"]))
    if operator.command == "promote" and told.get("promoted"):
        asset, alias = champion_of(config)
        extra = {"version": told["promoted"], "mlflow": told["mlflow"]}
        context["outlet_events"][alias].add(asset, extra=extra)
    if failure and "error" in told:
        kind = AirflowException if told["transient"] else AirflowFailException
        raise kind(pasteable(told["error"], config)) from None
    if failure:
        raise failure
