"""A child process with a log file, which ends when its owner does."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from seqrec_model.errors import SeqrecError

LOOPBACK = "127.0.0.1"
MAX_LOG_BYTES = 50_000_000


class Server:
    """Use as a context manager: on leaving it, every process that the command started is gone."""

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.command, self.log, self.environment = command, log, environment

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.started = time.monotonic()
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "seqrec_jobs.local.supervisor", *self.command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.log.parent,
                env=self.environment,
                start_new_session=True,  # Ctrl-C goes to the owner, who stops servers in order
            )

    def stop(self) -> None:
        self.process.communicate()  # closes the supervisor's input, and waits

    def failure(self, what: str) -> SeqrecError:
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-6:])
        return SeqrecError(f"{self.log.stem} {what}. The end of {self.log}:\n{ending}")

    def finish(self) -> None:
        """Wait for a command that is meant to end."""
        if self.process.wait():
            raise self.failure("failed")

    def wait_until(self, ready: Callable[[], object], seconds: float = 300) -> None:
        while not ready():
            if self.process.poll() is not None:
                raise self.failure("stopped")
            if time.monotonic() > self.started + seconds:
                raise self.failure(f"was not ready after {seconds:.0f} seconds")
            time.sleep(0.5)

    def tend(self) -> None:
        """Start the server again if it has died, unless it died young, and bound its log."""
        if self.process.poll() is not None:
            if time.monotonic() < self.started + 60:
                raise self.failure("stopped")
            self.stop()
            self.start()
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.write_bytes(self.log.read_bytes()[-MAX_LOG_BYTES // 10 :])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def free_port(wanted: int | None = None, usual: int = 0) -> int:
    """Return `wanted`, which must be free. Without it: `usual` if that is free, else any."""
    try:
        with socket.create_server((LOOPBACK, usual if wanted is None else wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        if wanted is None and usual:
            return free_port()
        raise SeqrecError(f"Cannot use port {wanted}: {error}. Choose another.") from None
