"""Which runs train, and in what order.

One run at a time holds everything from `dataset` to `promote`, so each starts from the champion
that the one before it left. A pool cannot do that: it is given up between tasks, and two runs could
each take one node of a two-node training and wait for ever.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, cast

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import GetDagRun
from airflow.sdk.types import DagRunProtocol as Run

from seqrec_dags.form import RunForm

FIRST, TURN, LAST = "wait", "take_turn", "promote"
FINISHED = {"success", "failed", "skipped", "upstream_failed", "removed"}


def place_in_line(run: Run) -> tuple[bool, bool, datetime, str]:
    """Order runs: the night's, then manual ones, then a backfill's; older dates first."""
    date = run.logical_date or run.run_after
    return run.run_type == "backfill", run.run_type != "scheduled", date, run.run_id


class TakeTurn(BaseSensorOperator):
    """Skip the rest of a run that does not train; hold one that does until it is first in line."""

    def __init__(self, **kwargs: Any) -> None:
        # One look at a time, or two runs could both find the way clear.
        kwargs["max_active_tis_per_dag"] = 1
        super().__init__(**kwargs)

    def poke(self, context: Context) -> bool:
        request, mine = RunForm.of(context), place_in_line(context["dag_run"])
        if request.train == "none":
            raise AirflowSkipException("This run was asked not to train.")
        states = context["ti"].get_task_states(self.dag_id, task_ids=[FIRST, TURN, LAST])
        others = {
            run_id: tasks
            for run_id, tasks in states.items()
            if run_id != request.run_id and tasks.get(LAST) not in FINISHED
        }
        if request.run_type == "backfill" and request.train == "last":
            # Airflow does not tell a task where its backfill ends, but runs only one at a time.
            for run in self._active(others):
                if run.run_type == "backfill" and place_in_line(run) > mine:
                    raise AirflowSkipException(f"A later date trains: {run.run_id}")
        # A night that still waits for its logs holds nobody up.
        started = [run_id for run_id, tasks in others.items() if tasks.get(FIRST) == "success"]
        for run in self._active(started):
            if others[run.run_id].get(TURN) == "success" or place_in_line(run) < mine:
                self.log.info("Waiting for %s, which goes first.", run.run_id)
                return False
        return True

    def _active(self, run_ids: Iterable[str]) -> Iterator[Run]:
        """Fetch the runs that are queued or running, one at a time, newest first."""
        for run_id in sorted(run_ids, key=lambda name: name.partition("__")[2], reverse=True):
            question = GetDagRun(dag_id=self.dag_id, run_id=run_id)
            run = cast(Run, task_runner.SUPERVISOR_COMMS.send(question))
            if run.state in ("queued", "running"):
                yield run
