"""Start and stop the servers of one home."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from croniter import croniter  # type: ignore[import-untyped]

from seqrec_jobs.config.loading import Config, with_driver
from seqrec_jobs.config.schedule import DAG_ID
from seqrec_jobs.local.airflow_api import DAG, Airflow
from seqrec_jobs.local.airflow_home import USER, USUAL_PORTS, AirflowHome
from seqrec_jobs.local.server import LOOPBACK, Server, free_port, listening
from seqrec_jobs.local.snapshot import portable, write_private
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")


@contextmanager
def running_airflow(
    home: AirflowHome, port: int | None = None, *, nightly: bool = False, scheduler: bool = True
) -> Iterator[Airflow]:
    """Run the Airflow of a claimed home. It starts runs by the clock only if `nightly`."""
    cron = home.config.settings.schedule.cron
    if not croniter.is_valid(cron):
        raise SeqrecError(f"schedule.cron is {cron!r}. Give a cron line, such as '0 2 * * *'.")
    visited, port = port is not None, port or free_port()
    environment = home.environment(port, nightly=nightly)
    home.write()
    servers: list[Server] = []

    def command(*words: str) -> Server:
        log_file = home.logs / f"airflow-{words[0]}.log"
        return Server([sys.executable, "-m", "airflow", *words], log_file, environment)

    def tend() -> None:
        for server in servers:
            server.tend()

    log.info("Starting Airflow")
    with command("db", "migrate") as migration:
        migration.finish()
    with ExitStack() as stack:
        started = datetime.now(UTC)
        api = stack.enter_context(command("api-server"))
        processor = stack.enter_context(command("dag-processor"))
        servers += [api, processor]
        api.wait_until(lambda: listening(port))
        airflow = Airflow(home, f"http://{LOOPBACK}:{port}", tend)
        stack.callback(airflow.client.close)
        # Tasks report to the API, and the DAG on record has the last start's settings.
        processor.wait_until(lambda: _parsed_since(airflow, started))
        if scheduler:
            # Its log server would listen on every interface; the API reads the files directly.
            servers.append(stack.enter_context(command("scheduler", "--skip-serve-logs")))
        if visited:  # no task needs it, but without one Airflow's home page shows a fault
            servers.append(stack.enter_context(command("triggerer", "--skip-serve-logs")))
        yield airflow


def _parsed_since(airflow: Airflow, started: datetime) -> bool:
    for error in airflow.call("GET", "importErrors")["import_errors"]:
        ours = error["filename"].endswith(f"{DAG_ID}.py")
        if ours and datetime.fromisoformat(error["timestamp"]) > started:
            raise SeqrecError(f"Airflow cannot load the DAG:\n{error['stack_trace']}")
    dags = airflow.call("GET", "dags", dag_id_pattern=DAG_ID)["dags"]
    return any(datetime.fromisoformat(dag["last_parsed_time"]) > started for dag in dags)


def _mlflow_server(config: Config, port: int) -> Server:
    store = with_driver(portable(config.settings)["mlflow.tracking_uri"]) or config.tracking_uri
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store,  # anyone on the machine can read a command line
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",  # it would be fetched from the internet
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # idle workers for language models
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_UVICORN_OPTS": "--no-access-log",
    }
    options = [f"--host={LOOPBACK}", f"--port={port}", "--workers=1"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    return Server(command, AirflowHome(config).logs / "mlflow.log", environment)


def up(config: Config, airflow_port: int | None, mlflow_port: int | None) -> dict[str, str]:
    """Serve until interrupted, then return the addresses that were served."""
    from seqrec_jobs.registry.client import Registry
    from seqrec_jobs.registry.view import runs_view

    home, nightly = AirflowHome(config), bool(config.settings.input.logs)
    addresses: dict[str, str] = {}
    with ExitStack() as stack:
        stack.enter_context(home.claim())
        ports = (
            free_port(airflow_port, usual=USUAL_PORTS[0]),
            free_port(mlflow_port, usual=USUAL_PORTS[1]),
        )
        if ports[0] == ports[1]:
            raise SeqrecError(f"Airflow and MLflow cannot share port {ports[0]}.")
        view = runs_view(Registry(config))  # processes that create a store at the same time ruin it
        mlflow = None
        if config.tracking_uri.startswith(("http://", "https://")):
            addresses["mlflow"] = config.mlflow_ui
        else:
            mlflow = stack.enter_context(_mlflow_server(config, ports[1]))
            addresses["mlflow"] = f"http://{LOOPBACK}:{ports[1]}"
        home.ports = ports
        airflow = stack.enter_context(running_airflow(home, ports[0], nightly=nightly))
        if mlflow:
            mlflow.wait_until(lambda: listening(ports[1]))
        addresses |= {"airflow": airflow.address, "runs": addresses["mlflow"] + view}
        write_private(home.addresses, json.dumps(addresses))
        log.info("Airflow  %s  (user %s, password in %s)", airflow.address, USER, home.passwords)
        log.info("MLflow   %s", addresses["runs"])
        log.info("%s Ctrl-C stops everything.", _plan(config, airflow))
        with suppress(KeyboardInterrupt):
            while True:
                airflow.pause()
                if mlflow:
                    mlflow.tend()
        log.info("Stopping")
    return addresses


def _plan(config: Config, airflow: Airflow) -> str:
    if not config.settings.input.logs:
        return "Nothing is scheduled, as there is no --input, input.path or input.table."
    if airflow.call("GET", DAG)["is_paused"]:
        return f"{DAG_ID} is paused: switch it on in Airflow."
    return f"{DAG_ID} runs at '{config.settings.schedule.cron}' UTC."
