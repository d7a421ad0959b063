"""Run with `make test-gpu`. These need only the model's own dependencies."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from seqrec_model.training.distributed import World
from seqrec_model.training.launch import Topology, launch
from seqrec_model.training.optimizer import Optimizer
from seqrec_model.training.step import prepare, take_step
from tests.model import making
from tests.model.test_fit import SHORT, final, job_in
from tests.model.test_learning import accuracy

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda")


def needs(gpus):
    return pytest.mark.skipif(torch.cuda.device_count() < gpus, reason=f"needs {gpus} GPU(s)")


@needs(1)
@pytest.mark.parametrize("output", making.OUTPUTS)
def test_cuda_matches_cpu(output):
    on_cpu, on_gpu, some = (
        making.network(output=output),
        making.network(output=output),
        making.random_sessions(200, 40),
    )
    making.train(on_cpu, some)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        making.train(on_gpu, some, world=World(GPU))
    making.assert_same_weights(on_gpu, on_cpu, 2e-3)


@needs(1)
def test_cuda_learns_at_its_default_precision():
    net, settings = making.network(hidden_size=32), replace(making.EXACT, precision="auto")
    making.train(net, making.chain(800, 40), 6, settings=settings, world=World(GPU))
    assert accuracy(net, making.chain(100, 40, seed=1)) > 0.8


@needs(1)
def test_a_step_never_makes_the_host_wait():
    net, world, settings = making.network(), World(GPU), replace(making.EXACT, precision="auto")
    net.move(GPU)
    optimizer = Optimizer(net, settings)
    batch = prepare(net, making.random_sessions(50, 40), settings, world, np.random.default_rng(0))
    take_step(net, optimizer, batch, settings, world)  # the first fills caches
    torch.cuda.set_sync_debug_mode("error")
    try:
        totals = take_step(net, optimizer, batch, settings, world)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert totals.isfinite().all()


@needs(2)
def test_two_nccl_ranks_match_one(tmp_path):
    job = job_in(tmp_path, replace(SHORT, device="cuda"))
    one, two = (launch(job, Topology(processes=count), tmp_path / str(count)) for count in (1, 2))
    assert (two.device, two.processes, two.progress.events) == ("cuda", 2, one.progress.events)
    making.assert_same_weights(final(tmp_path / "1"), final(tmp_path / "2"), 1e-2)
