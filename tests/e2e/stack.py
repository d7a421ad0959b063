"""Drive seqrec as an operator does: commands, `seqrec up`, and a look into MLflow."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import tomli_w
from mlflow import MlflowClient

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.local.airflow_api import DAG, Airflow
from seqrec_jobs.local.airflow_home import AirflowHome
from tests import calling, running

SMALL = {
    "train": {"epochs": 1},
    "evaluate": {"cases": 100},
    "model": {"hidden_size": 16},
    "schedule": {"retries": 0, "poll_minutes": 0.5},
}


def listens(folder, *options, plays=8000):
    """Generate ten days of logs, and return them as the `[input]` section."""
    made = calling.seqrec(
        "synth", f"--plays={plays}", "--tracks=300", "--days=10", "--output", folder, *options
    )
    return {"path": made["plays"], "tracks": made["tracks"]}


def write_settings(path, **sections):
    merged = {name: SMALL.get(name, {}) | sections.get(name, {}) for name in SMALL | sections}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps(merged))
    return path


def until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(1)
    return result


def versions(tracking_uri):
    """Return the registered versions' dates, oldest version first, and the champion's number."""
    client = MlflowClient(tracking_uri, tracking_uri)
    found = sorted(client.search_model_versions("name='seqrec'"), key=lambda v: int(v.version))
    champion = client.get_model_version_by_alias("seqrec", "champion")
    return [version.tags["as_of"] for version in found], int(champion.version)


@dataclass
class Up:
    process: subprocess.Popen
    airflow: Airflow
    mlflow: str
    output: Path

    def runs(self, run_type):
        found = self.airflow.call("GET", f"{DAG}/dagRuns", run_type=run_type)["dag_runs"]
        return [run["dag_run_id"] for run in found]

    def succeeds(self, run_id):
        tasks = self.airflow.follow(run_id)
        assert self.airflow.failure(tasks) is None
        return tasks

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def exposed(self):
        """Return the addresses listened on and the command lines, of all that runs now."""
        addresses, lines = set(), set()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections()
                addresses |= {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
                lines.add(" ".join(process.cmdline()))
        return {address.removeprefix("::ffff:") for address in addresses}, lines


@contextmanager
def up(home, **variables):
    """Run `seqrec up`, and check at the end that Ctrl-C leaves nothing behind."""
    files, output = AirflowHome(load_config(home)), home.parent / "up.log"
    command = running.command("up", f"--home={home}", "--airflow-port=0", "--mlflow-port=0")
    with output.open("w") as stream:
        process = subprocess.Popen(
            command,
            stdout=stream,
            stderr=stream,
            env=os.environ | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
        )
    try:
        until(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None)
        assert process.poll() is None, output.read_text()
        addresses = json.loads(files.addresses.read_text())
        stack = Up(process, Airflow(files, addresses["airflow"]), addresses["runs"], output)
        yield stack
        started = stack.processes()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
        assert [child for child in started if child.is_running()] == []
    finally:
        process.terminate()
        process.wait()
