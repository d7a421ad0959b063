"""Run with `make test-gpu`. These need one GPU, and only the model's own dependencies."""

import os
import pickle
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from seqrec_model.kernels.plain import PLAIN
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World
from seqrec_model.training.launch import Topology, launch
from seqrec_model.training.tuning import choose_kernels
from tests.model import making
from tests.model.test_fit import SHORT, final, wide_job
from tests.model.test_learning import accuracy

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
GPU, AUTO = World(torch.device("cuda")), replace(making.EXACT, precision="auto")


def test_the_default_network_gets_the_triton_kernels_on_a_large_enough_card():
    large = torch.cuda.get_device_capability() in ((8, 0), (9, 0))
    name = choose_kernels(ModelSettings(), FitSettings(), GPU).name
    assert name == "triton" or (not large and name.startswith("plain, as")), name


@pytest.mark.parametrize("output", making.OUTPUTS)
def test_cuda_matches_cpu(output):
    """In one step, since a GPU cuts its steps otherwise."""
    on_cpu, on_gpu = making.network(output=output), making.network(output=output)
    making.train(on_cpu, making.random_sessions(200, 40), events=3000)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        making.train(on_gpu, making.random_sessions(200, 40), events=3000, world=GPU, kernels=PLAIN)
    making.assert_same_weights(on_gpu, on_cpu, 5e-3)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_cuda_learns_at_its_default_precision(cell):
    net = making.network(hidden_size=32, cell=cell)
    kernels = choose_kernels(net.settings, AUTO, GPU)
    making.train(net, making.chain(800, 40), 6, settings=AUTO, world=GPU, kernels=kernels)
    assert kernels.name.startswith("triton")
    assert accuracy(net, making.chain(100, 40, seed=1)) > 0.8


def test_a_step_never_makes_the_host_wait():
    net, rng = making.network(), np.random.default_rng(0)
    steps = making.stepper(net, AUTO, GPU, choose_kernels(net.settings, AUTO, GPU))
    [batch] = steps.load(Buffer.gathered([making.random_sessions(50, 40)], GPU), 1000, rng)
    steps.learn(batch, rng)  # the first compiles and captures
    torch.cuda.set_sync_debug_mode("error")
    try:
        steps.learn(batch, rng)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert steps.graphs.held
    assert steps.totals.isfinite().all()


NODE = """
import pickle, sys
from seqrec_model.training.launch import launch
print(launch(*pickle.load(sys.stdin.buffer)).progress.kernels)
"""


def test_two_nccl_ranks_on_one_gpu_match_one(tmp_path):
    """NCCL lets them share a GPU if it takes them for two machines."""
    job = wide_job(tmp_path, replace(SHORT, device="cuda"))
    launch(job, Topology(), tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = f"127.0.0.1:{probe.getsockname()[1]}"
    nodes = []
    for rank in range(2):
        variables = {
            "NCCL_HOSTID": f"node-{rank}",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        nodes.append(
            subprocess.Popen([sys.executable, "-c", NODE], env=os.environ | variables, **pipes)
        )
        pickle.dump((job, Topology(1, 2, rank, meeting, 3), tmp_path / str(rank)), nodes[-1].stdin)
        nodes[-1].stdin.close()
    assert [node.stdout.read().split()[-1:] for node in nodes] == [[b"triton"]] * 2
    making.assert_same_weights(final(tmp_path / "0"), final(tmp_path / "one"), 2e-2)
