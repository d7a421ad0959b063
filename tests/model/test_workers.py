import errno
import os
import subprocess
import sys
import time

import psutil
import pytest

from seqrec_model.runtime import workers
from seqrec_model.runtime.workers import ALONE, WorkerError, in_processes

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    pytest.mark.usefixtures("two_threads"),
]


@pytest.mark.parametrize(("count", "processes"), [(0, 0), (ALONE, 1), (ALONE + 1, 2), (3000, 3)])
def test_outcomes_are_those_of_map_and_only_large_jobs_fork(count, processes):
    outcomes = list(in_processes(lambda n: (n * n, os.getpid()), iter(range(count))))
    assert [square for square, _ in outcomes] == [n * n for n in range(count)]
    assert len({pid for _, pid in outcomes}) == processes


def test_an_error_in_a_worker_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(in_processes(lambda n: 1 / (n - 900), range(2000)))


def test_a_dead_worker_is_an_error_of_its_own():
    with pytest.raises(WorkerError, match="memory"):
        list(in_processes(lambda n: n == 900 and os._exit(1), range(2000)))


def test_the_work_is_done_here_if_no_process_can_start(monkeypatch):
    def refuse():
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(os, "fork", refuse)
    assert list(in_processes(abs, range(2000))) == list(range(2000))


def test_workers_end_when_their_parent_is_killed_with_outcomes_unread():
    program = (
        f"import time, torch, {workers.__name__} as w; torch.set_num_threads(2)\n"
        "for n, _ in enumerate(w.in_processes(lambda n: bytes(99_999), range(9999))):\n"
        "    if n == w.ALONE: print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        time.sleep(0.5)
        parent.kill()
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert len(children) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
