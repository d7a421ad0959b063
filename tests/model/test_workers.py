import os
import subprocess
import sys
import time

import psutil
import pytest
import torch

from seqrec_model.evaluation import workers
from seqrec_model.evaluation.workers import ALONE, in_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@pytest.mark.parametrize(("count", "processes"), [(0, 0), (ALONE, 1), (ALONE + 1, 2), (3000, 3)])
def test_outcomes_are_those_of_map_and_only_large_jobs_fork(count, processes):
    outcomes = list(in_processes(lambda n: (n * n, os.getpid()), iter(range(count))))
    assert [square for square, _ in outcomes] == [n * n for n in range(count)]
    assert len({pid for _, pid in outcomes}) == processes


def test_an_error_in_a_worker_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(in_processes(lambda n: 1 / (n - 900), range(2000)))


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
