"""Run a command until standard input closes, then end everything that it started.

The parent holds the other end of that pipe, so nothing outlives it, even after `kill -9`.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

GRACE_SECONDS = 10
PR_SET_CHILD_SUBREAPER = 36


def supervise(command: list[str]) -> int:
    """Return the command's exit code, or 0 if it had to be stopped."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans come here, not init
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        while not signals and not select.select([sys.stdin], [], [], 0.5)[0]:
            ended, status = os.waitpid(-1, os.WNOHANG)
            if ended == server.pid:
                return os.waitstatus_to_exitcode(status)
        return 0
    finally:
        _end_descendants()


def _end_descendants() -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    asked: set[psutil.Process] = set()
    while left := psutil.Process().children(recursive=True):
        for process in left:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(left)
        psutil.wait_procs(left, timeout=0.5)


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
