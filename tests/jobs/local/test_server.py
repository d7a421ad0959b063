import socket
import subprocess
import sys
import time

import psutil
import pytest

from seqrec_jobs.local.server import LOOPBACK, Server, free_port, listening
from seqrec_model.errors import SeqrecError


def started_by(log):
    """Return the process whose id the server's script prints."""
    deadline = time.monotonic() + 60
    while not (log.exists() and log.read_text().endswith("\n")):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return psutil.Process(int(log.read_text()))


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("sleep 600 & echo $!; wait", id="a-child"),
        pytest.param("trap '' TERM; sleep 600 & echo $!; wait", id="one-that-ignores-sigterm"),
        pytest.param(
            "(setsid sleep 600 & echo $!); sleep 600",
            id="an-orphan-in-its-own-session",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's subreapers"),
        ),
    ],
)
def test_stopping_ends_everything_that_the_server_started(script, tmp_path):
    with Server(["bash", "-c", script], tmp_path / "log") as server:
        process = started_by(server.log)
    assert not process.is_running()


def test_a_server_ends_when_its_owner_is_killed(tmp_path):
    code = """
import os, pathlib, sys, time
from seqrec_jobs.local.server import Server
with Server(["bash", "-c", "echo $$; exec sleep 600"], pathlib.Path(sys.argv[1])):
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "log"]) as owner:
        try:
            process = started_by(tmp_path / "log")
        finally:
            owner.kill()
    assert psutil.wait_procs([process], timeout=30)[1] == []


def test_a_server_that_cannot_start_says_why(tmp_path):
    with (
        Server(["bash", "-c", "echo no such database; exit 3"], tmp_path / "api.log") as server,
        pytest.raises(SeqrecError, match=r"api stopped(?s:.*)no such database"),
    ):
        server.wait_until(lambda: False)


def test_a_server_that_dies_is_started_again_unless_it_died_young(tmp_path):
    with Server(["echo", "started"], tmp_path / "log") as server:
        server.finish()
        server.started -= 3600
        server.tend()
        server.finish()
        assert server.log.read_text().split() == ["started", "started"]
        with pytest.raises(SeqrecError, match="stopped"):
            server.tend()


def test_a_busy_port_is_avoided_unless_it_was_asked_for():
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        assert listening(port)
        assert free_port(usual=port) != port
        with pytest.raises(SeqrecError, match=f"Cannot use port {port}"):
            free_port(port)
