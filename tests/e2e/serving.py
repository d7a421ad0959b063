"""Run `seqrec serve` as a user does."""

import os
import signal
import subprocess
from contextlib import contextmanager

import httpx

from seqrec_jobs.local.server import free_port, listening
from tests import running
from tests.e2e.stack import until


@contextmanager
def served(home, *options, **variables):
    """Yield a client, with `log` and `process`. Check at the end that SIGTERM stops it cleanly."""
    port, log = free_port(), home.parent / "serve.log"
    command = running.command("serve", "--home", home, "--port", port, *options)
    with log.open("w") as stream:
        process = subprocess.Popen(
            command, stdout=stream, stderr=stream, env=os.environ | variables
        )
    try:
        until(lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        address, limits = f"http://127.0.0.1:{port}", httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=address, timeout=120, trust_env=False, limits=limits) as client:
            client.log, client.process = log, process
            assert client.get("/ready").status_code == 200
            yield client
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.terminate()
        process.wait()
