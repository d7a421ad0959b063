"""Start the workers. Each maps the same files, so they share one copy of the model."""

import ipaddress
import json
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import torch
import uvicorn

from seqrec_jobs.config.loading import Config, load_config
from seqrec_jobs.serving.live import LOOK_SECONDS, Live
from seqrec_model.errors import SeqrecError

if TYPE_CHECKING:
    from fastapi import FastAPI

log = logging.getLogger("seqrec")
TOKEN, HANDOVER = "SEQREC_TOKEN", "SEQREC_SERVE"
LEAST_TOKEN = 16
OPTIONS = {
    "access_log": False,
    "log_level": "warning",
    "server_header": False,
    "limit_concurrency": 2000,
    "timeout_graceful_shutdown": 20,
    "timeout_worker_healthcheck": 120,  # loading a big model keeps a worker busy
}


def serve(config: Config, model: str, host: str, port: int, workers: int) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests that have begun."""
    _require_safe(host, port)
    live = Live(config, model)  # here too with several workers, so that a fault is said once
    log.info("Serving version %s at http://%s:%d", live.recommender.version, host, port)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn sends it again once it has stopped
        signal.signal(number, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="seqrec-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        handover = [
            str(config.home),
            config.file and str(config.file),
            config.overrides,
            model,
            host,
        ]
        os.environ[HANDOVER] = json.dumps(handover)
        app = _app(live, host) if workers == 1 else f"{__name__}:worker"
        del live
        uvicorn.run(app, host=host, port=port, workers=workers, factory=workers > 1, **OPTIONS)  # type: ignore[arg-type]


def worker() -> "FastAPI":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    torch.set_num_threads(1)
    home, file, overrides, model, host = json.loads(os.environ[HANDOVER])
    return _app(Live(load_config(home, file, overrides), model), host)


def _app(live: Live, host: str) -> "FastAPI":
    from seqrec_jobs.serving.app import Api  # Prometheus reads its folder's name on import

    stopped = threading.Event()

    def follow() -> None:
        while not stopped.wait(LOOK_SECONDS):
            live.look()

    @asynccontextmanager
    async def lifespan(_: "FastAPI") -> AsyncIterator[None]:
        threading.Thread(target=follow, daemon=True).start()
        yield
        stopped.set()

    hosts = frozenset({host, "localhost", "127.0.0.1", "::1"})
    return Api(live, os.environ.get(TOKEN, ""), hosts).app(lifespan=lifespan)


def _require_safe(host: str, port: int) -> None:
    token = os.environ.get(TOKEN, "")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        local = all(ipaddress.ip_address(place[4][0]).is_loopback for place in found)
        if (token or not local) and (len(token) < LEAST_TOKEN or not token.isascii()):
            raise SeqrecError(
                f"Answers reveal what people listen to, so any address but loopback needs a token. "
                f"Set {TOKEN} to {LEAST_TOKEN} or more ASCII characters: `openssl rand -hex 16`."
            )
        socket.create_server((host, port), family=found[0][0]).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise SeqrecError(f"Cannot listen at {host}, port {port}: {error}") from None
