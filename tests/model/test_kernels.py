"""Each device's kernels against the plain ones. Triton's run without a GPU, in its interpreter."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from seqrec_model.kernels.cpu import NUMBA
from seqrec_model.runtime.threads import at_most_threads
from seqrec_model.settings import ModelSettings
from seqrec_model.training.distributed import CPU, World
from seqrec_model.training.tuning import checked, difference
from tests.model import making

SMALL = ModelSettings(hidden_size=16)


def test_the_cpu_kernels_equal_the_plain_ones():
    assert difference(NUMBA, SMALL, making.EXACT, CPU) < 1e-3


def test_the_cpu_kernels_give_the_same_for_any_number_of_threads(monkeypatch):
    nets = [making.network(3000), making.network(3000)]
    for net, threads in zip(nets, (1, 3), strict=True):
        with at_most_threads(1):
            monkeypatch.setattr(torch, "get_num_threads", lambda count=threads: count)
            making.train(net, making.random_sessions(200, 3000))
            monkeypatch.undo()
    making.assert_same_weights(*nets)


def wrong_walk(*arguments):
    walked = NUMBA.walk(*arguments)
    return walked._replace(slopes=walked.slopes.roll(1, 1))


def too_large(*_):
    raise RuntimeError("out of resource: shared memory")


@pytest.mark.parametrize(
    ("kernels", "name"),
    [
        (NUMBA, "numba"),
        (replace(NUMBA, walk=wrong_walk), "plain, as a step of the numba kernels was"),
        (
            replace(NUMBA, layer=too_large),
            "plain, as the numba kernels failed (RuntimeError: out of",
        ),
    ],
)
def test_kernels_that_fail_their_check_give_way_to_the_plain_ones(kernels, name):
    chosen = checked(kernels, SMALL, replace(making.EXACT, precision="bf16"), World())
    assert chosen.name.startswith(name)
    assert making.train(making.network(), making.chain(20, 40), kernels=chosen).isfinite().all()


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
@pytest.mark.parametrize(("check", "interpret"), [("interpreted", "1"), ("compiled", "0")])
def test_the_triton_kernels(check, interpret, tmp_path):
    """Triton reads that variable on import, so each check is a process."""
    variables = {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.model.triton_checks", check]
    subprocess.run(command, env=os.environ | variables, check=True)
