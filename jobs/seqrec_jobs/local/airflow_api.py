"""Ask a running Airflow for runs of the nightly DAG, and follow them."""

import json
import logging
import time
from collections.abc import Callable
from typing import Any

import httpx

from seqrec_jobs.config.schedule import DAG_ID
from seqrec_jobs.local.airflow_home import USER, AirflowHome
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")

DAG = f"dags/{DAG_ID}"
Json = dict[str, Any]


class RefusedError(SeqrecError):
    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"Airflow answered {response.status_code}: {response.text[:500]}")
        self.status = response.status_code


class Airflow:
    """`tend` is called while waiting, so that a server's death is noticed."""

    def __init__(
        self, home: AirflowHome, address: str, tend: Callable[[], None] = lambda: None
    ) -> None:
        self.home, self.address, self.tend = home, address, tend
        retrying = httpx.HTTPTransport(retries=7)  # a minute, in which a server can restart
        self.client = httpx.Client(base_url=address, timeout=120, transport=retrying)

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        def send() -> httpx.Response:
            headers = {"Connection": "close"}  # leaves nothing open for a shutdown to wait for
            url = f"/api/v2/{path}"
            return self.client.request(method, url, json=body, params=query, headers=headers)

        try:
            response = send()
            if response.status_code in (401, 403):  # no token yet, or a day old
                self._log_in()
                response = send()
        except httpx.TransportError as error:
            raise SeqrecError(f"Airflow at {self.address} does not answer: {error}") from None
        if response.is_error:
            raise RefusedError(response)
        return dict(response.json())

    def _log_in(self) -> None:
        login = {"username": USER, "password": self.home.password()}
        response = self.client.post("/auth/token", json=login)
        if response.is_error:
            raise RefusedError(response)
        self.client.headers["Authorization"] = f"Bearer {response.json()['access_token']}"

    def pause(self, seconds: float = 2) -> None:
        self.tend()
        time.sleep(seconds)

    def trigger(self, **answers: Any) -> str:
        """Start a run with these answers to the trigger form, and return its id."""
        run = self.call("POST", f"{DAG}/dagRuns", {"logical_date": None, "conf": answers})
        return str(run["dag_run_id"])

    def tasks(self, run_id: str) -> dict[str, Json]:
        found = self.call("GET", f"{DAG}/dagRuns/{run_id}/taskInstances", order_by="start_date")
        return {task["task_id"]: task for task in found["task_instances"]}

    def follow(self, run_id: str) -> dict[str, Json]:
        """Log each task of a run as it ends, and return them all once the run has."""
        told: set[tuple[str, str, int]] = set()
        while True:
            state = self.call("GET", f"{DAG}/dagRuns/{run_id}")["state"]
            tasks = self.tasks(run_id)
            for name, task in tasks.items():
                event = (name, task["state"], task["try_number"])
                if task["state"] in ("success", "failed", "up_for_retry") and event not in told:
                    told.add(event)
                    outcome = task["state"].replace("_", " ")
                    log.info("  %-11s %-8s %4.0f s", name, outcome, task["duration"] or 0)
            if state in ("success", "failed"):
                return tasks
            self.pause()

    def failure(self, tasks: dict[str, Json]) -> str | None:
        """Say which task of an ended run failed and why, or None if the run did its work."""
        for name, task in tasks.items():
            if task["state"] == "failed":
                folder = f"dag_id={DAG_ID}/run_id={task['dag_run_id']}/task_id={name}"
                path = self.home.logs / folder / f"attempt={task['try_number']}.log"
                lines = path.read_text().splitlines() if path.exists() else []
                return f"{name} failed. {_cause(lines)}\nIts log: {path}"
        if any(task["state"] not in ("success", "skipped") for task in tasks.values()):
            return "The run was cancelled."
        return None


def _cause(lines: list[str]) -> str:
    """Find in a task's log the exception that ended it, which has its command's own message."""
    records = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
    errors = [error for record in records for error in record.get("error_detail") or ()]
    return str(errors[0]["exc_value"]) if errors else ""
