"""The nightly DAG: which commands run, when, and in what order."""

from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import DAG, BaseOperator, CronTriggerTimetable, chain
from airflow.sdk.definitions.param import ParamsDict

from seqrec_dags import TAG, form
from seqrec_dags.launch import CommandOperator, LinkedOperator, SparkCommandOperator, WaitForLogs
from seqrec_dags.outcome import champion_of, pasteable
from seqrec_dags.turns import FIRST, LAST, TURN, TakeTurn
from seqrec_jobs.config.loading import Config, load_config
from seqrec_jobs.config.schedule import DAG_ID

SUBJECT = "{{ ti.dag_id }}: {{ ti.task_id }} failed"
BODY = '<pre>{{ exception | default("") | e }}</pre><a href="{{ ti.log_url | e }}">The log</a>'


def nightly_dag(
    *,
    home: str | Path,
    settings: str | Path,
    dag_id: str = DAG_ID,
    train: Mapping[str, Any] | None = None,
    **default_args: Any,
) -> DAG:
    """Build the DAG from a settings file. Every worker must see both paths.

    Further arguments go to every task, such as `on_failure_callback` or `owner`. Those in `train`
    go to the training tasks alone, such as an `executor_config` that asks for GPUs.
    """
    config = load_config(home, settings)
    schedule = config.settings.schedule
    defaults = {
        "owner": "seqrec",
        "retries": schedule.retries,
        "retry_delay": timedelta(minutes=schedule.retry_minutes),
        "execution_timeout": timedelta(hours=schedule.timeout_hours),
    }
    given = default_args.pop("on_failure_callback", None) or []
    notifiers = list(given) if isinstance(given, list) else [given]
    if addresses := _items(schedule.email):
        notifiers.append(SmtpNotifier(to=addresses, subject=SUBJECT, html_content=BODY))
    with DAG(
        dag_id,
        description="Listening logs to a next-track model",
        doc_md=pasteable(files(__package__).joinpath("on_call.md").read_text("utf-8"), config),
        schedule=CronTriggerTimetable(schedule.cron, timezone="UTC", run_immediately=True),
        catchup=False,  # one run takes in every night that was missed
        max_active_runs=4,  # a night that waits for its logs must not block a manual run
        default_args=defaults | default_args | {"on_failure_callback": notifiers},
        params=ParamsDict(form.fields()),
        tags={TAG},
    ) as dag:
        chain(*_tasks(config, train or {}))
    return dag


def _tasks(config: Config, train: Mapping[str, Any]) -> list[BaseOperator | list[BaseOperator]]:
    schedule = config.settings.schedule

    def stage(kind: Any, command: str, **options: Any) -> BaseOperator:
        # A backfill started in the UI runs ten dates at once; they would redo each other's work.
        at_once = None if kind is WaitForLogs else 1
        arguments = {"task_id": command, "max_active_tis_per_dag": at_once, **options}
        task: BaseOperator = kind(config=config, command=command, **arguments)
        return task

    def training(rank: int) -> BaseOperator:
        queues = _items(config.settings.train.queue)
        queue = {"queue": queues[rank % len(queues)]} if queues else {}
        name = f"train_{rank}" if rank else "train"
        return stage(
            CommandOperator,
            "train",
            task_id=name,
            options=[f"--node-rank={rank}"],
            **{**queue, **train},
        )

    tasks: list[BaseOperator | list[BaseOperator]] = [
        stage(
            WaitForLogs,
            FIRST,
            mode="reschedule",
            poke_interval=timedelta(minutes=schedule.poll_minutes),
            timeout=timedelta(hours=schedule.wait_hours),
        ),
        stage(SparkCommandOperator, "ingest"),
        stage(SparkCommandOperator, "sessionize"),
        TakeTurn(task_id=TURN, mode="reschedule", poke_interval=30, timeout=timedelta(days=7)),
        stage(SparkCommandOperator, "dataset"),
        stage(CommandOperator, "tree"),
        [training(rank) for rank in range(config.settings.train.nodes)],
        stage(LinkedOperator, "evaluate"),
        stage(LinkedOperator, "register"),
        stage(LinkedOperator, LAST, outlets=[champion_of(config)[1]]),
    ]
    if config.settings.publish.path:
        tasks.append(stage(SparkCommandOperator, "publish"))
    if schedule.keep_versions != 0:
        # A teardown runs after a failure too, and does not turn a failed run into a success.
        tasks.append(stage(CommandOperator, "prune", options=["--nightly"]).as_teardown())
    return tasks


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
