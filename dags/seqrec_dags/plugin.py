"""What the DAG cannot do for itself in Airflow's UI. Airflow finds this by its entry point.

It acts on seqrec's DAGs alone, and they run without it.
"""

import json
import sys
from typing import Any

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin

from seqrec_dags import SUMMARY, TAG
from seqrec_jobs.config.markdown import bullets, link

HEADING = "**What this run did:**"
MOST_NOTE = 1000
"""The width of its column in Airflow's database."""
UNTICKED = (
    'Tick "Override parameters on existing runs", or Airflow would drop your answers to this form.'
)


def note_of(summary: dict[str, Any], failed: list[str]) -> str:
    """The run's page shows the first line, and the rest at a click."""
    verdict = "the champion stays." if summary.get("mlflow") else "no model was made."
    if summary.get("promoted"):
        verdict = f"version {summary['promoted']} is the champion."
    verdict += "".join(f" `{task}` failed; its log ends with the cause." for task in failed)
    mlflow = link("Open it in MLflow", summary["mlflow"]) if summary.get("mlflow") else ""
    return f"{HEADING} {verdict} {mlflow}\n\n{bullets(summary.get('story', ()))}"


def _write_note(run: Any) -> None:
    """Tasks cannot set their run's note, but the scheduler can. A person's own words stay."""
    from airflow.models.xcom import XComModel as XCom
    from sqlalchemy import select
    from sqlalchemy.orm import object_session

    if (session := object_session(run)) is None or not _is_ours(run.dag_id, session):
        return
    newest = select(XCom.value).where(XCom.dag_run_id == run.id, XCom.key == SUMMARY)
    summary: Any = session.scalar(newest.order_by(XCom.timestamp.desc()).limit(1)) or {}
    summary = json.loads(summary) if isinstance(summary, str) else summary
    failed = [task.task_id for task in run.get_task_instances(state=["failed"], session=session)]
    theirs = (run.note or "").partition(HEADING)[0].strip()
    note = f"{theirs}\n\n{note_of(summary, failed)}".strip()
    if len(theirs) < MOST_NOTE / 2:
        run.note = note if len(note) <= MOST_NOTE else f"{note[: MOST_NOTE - 1]}…"


def _is_ours(dag_id: str, session: Any) -> bool:
    from airflow.models.dag import DagTag

    return session.get(DagTag, {"dag_id": dag_id, "name": TAG}) is not None


@hookimpl
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    _write_note(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    _write_note(dag_run)


def _objection(body: bytes) -> str | None:
    from airflow.utils.session import create_session

    from seqrec_dags.form import NO_DATE

    try:
        asked = json.loads(body)
        answers, dag_id = asked.get("dag_run_conf", {}), str(asked["dag_id"])
        objection = UNTICKED if answers is None else NO_DATE if answers.get("as_of") else None
    except (ValueError, KeyError, AttributeError, RecursionError):  # Airflow says what is wrong
        return None
    with create_session() as session:
        return objection if objection and _is_ours(dag_id, session) else None


class BackfillGuard:
    """Unless a box is ticked, the backfill form sends null in place of its answers. Refuse that."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from starlette.concurrency import run_in_threadpool
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        if scope.get("method") != "POST" or not scope["path"].endswith("/api/v2/backfills"):
            await self.app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        unread = [{"type": "http.request", "body": body}]

        async def again() -> Any:
            return unread.pop() if unread else await receive()

        objection = await run_in_threadpool(_objection, body)
        handler = JSONResponse({"detail": objection}, 400) if objection else self.app
        await handler(scope, again, send)


class SeqrecPlugin(AirflowPlugin):
    name = "seqrec"
    listeners = [sys.modules[__name__]]  # noqa: RUF012
    fastapi_root_middlewares = [{"middleware": BackfillGuard, "name": "seqrec"}]  # noqa: RUF012
