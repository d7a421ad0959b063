"""Training events per second, reading included, beside the textbook trainer and the bare LSTM.

Runs on a GPU if there is one. Arguments: the catalogue sizes; the default is 100,000 and 1M.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from seqrec_model.data.sessions import Sessions
from seqrec_model.network.start import starting_network
from seqrec_model.network.storage import save_network
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.runtime.memory import reuse_freed_memory
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.checkpoints import Checkpoints, Progress
from seqrec_model.training.distributed import World, device_type, precision
from seqrec_model.training.fit import Trainer, batch_targets
from seqrec_model.training.launch import Job, Topology, launch
from seqrec_model.training.stream import Source
from tests.model import making

DEVICE = torch.device(device_type(FitSettings()))
SETTINGS = FitSettings(batch_targets=batch_targets(20_000_000, World(DEVICE)))
"""The defaults for 20M plays. On a CPU that is the textbook's batch, and fewer plays are timed."""
PLAYS = 50_000_000 if DEVICE.type == "cuda" else 1_500_000
WIDTH, BATCH, STEPS, NEGATIVES = 128, 256, 16, 2048
GROUPS = {
    "the LSTM": "rnn|lstm",
    "tables and tree": "embedding|sparse|index|scatter|segment",
    "other tensor operations": "",
}
PEER = Path(__file__).parents[2] / ".peers/rectools/bin/python"


def zipf(tracks, count, rng):
    return np.expm1(rng.random(count) * np.log1p(tracks)).astype(np.int64).clip(max=tracks - 1)


def speed(step, events, seconds=6):
    for _ in range(2):
        step()
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        step().item()
        steps += 1
    return steps * events / (time.perf_counter() - start)


def textbook(tracks):
    """`nn.LSTM`, a 256 x 16 batch, 2,048 shared negatives, `SparseAdam`, fp32, dropout 0.5."""
    inputs, outputs = (nn.Embedding(tracks, WIDTH, sparse=True, device=DEVICE) for _ in range(2))
    lstm = nn.LSTM(WIDTH, WIDTH, 2, batch_first=True, dropout=0.5, device=DEVICE)
    optimizers = (
        torch.optim.SparseAdam([inputs.weight, outputs.weight]),
        torch.optim.Adam(lstm.parameters()),
    )
    rng = np.random.default_rng(0)

    def step():
        plays = torch.from_numpy(zipf(tracks, BATCH * (STEPS + 1), rng)).view(BATCH, -1).to(DEVICE)
        negatives = outputs(torch.from_numpy(zipf(tracks, NEGATIVES, rng)).to(DEVICE))
        hidden = F.dropout(lstm(inputs(plays[:, :-1]))[0], 0.5).flatten(0, 1)
        right = (hidden * outputs(plays[:, 1:].flatten())).sum(1, keepdim=True)
        logits = torch.cat([right, hidden @ negatives.T], dim=1)
        loss = F.cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.long))
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss

    return speed(step, BATCH * STEPS)


def bare_lstm():
    """Forward and backward alone, at our precision."""
    lstm = nn.LSTM(WIDTH, WIDTH, 2, device=DEVICE)
    batch = 2048 if DEVICE.type == "cuda" else BATCH
    inputs = torch.randn(STEPS, batch, WIDTH, device=DEVICE, requires_grad=True)

    def step():
        with torch.autocast(DEVICE.type, torch.bfloat16, precision(SETTINGS, DEVICE) == "bf16"):
            loss = lstm(inputs)[0].float().sum()
        loss.backward()
        return loss

    return speed(step, batch * STEPS)


def baselines(tracks):
    return textbook(tracks), bare_lstm()


def plain_baselines(tracks):
    """In a new process, which has the allocator's default settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(baselines, tracks).result()


def ceiling():
    """Events per second if the LSTM's arithmetic ran as fast as one large matrix product."""
    dtype = torch.bfloat16 if precision(SETTINGS, DEVICE) == "bf16" else torch.float32
    rows = SETTINGS.batch_targets
    inputs, gates = (
        torch.randn(n, 2 * WIDTH, device=DEVICE, dtype=dtype) for n in (rows, 4 * WIDTH)
    )
    return speed(lambda: (inputs @ gates.T)[0, 0], rows / 6, 2)  # two layers, three products each


def profile(network, path):
    """Print the shares of a pass's time on the host."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        done = one_pass(network, path, SETTINGS, 200_000)
    shares = Counter()
    for operation in profiler.key_averages():
        groups = (name for name, words in GROUPS.items() if re.search(words, operation.key, re.I))
        shares[next(groups)] += operation.self_cpu_time_total / 1e6 / done.seconds
    shares["Python and the loader"] = 1 - shares.total()
    print("  profile:", ", ".join(f"{name} {share:.0%}" for name, share in shares.most_common()))


def sasrec(path, tracks):
    command = [PEER, Path(__file__).with_name("sasrec.py"), path, str(tracks)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def prepared(tracks, folder):
    """Return the default network, and a file of sessions of 5 to 50 Zipf-popular tracks."""
    rng = np.random.default_rng(0)
    lengths, names = (
        (5 + rng.geometric(1 / 13, PLAYS // 17) - 1).clip(max=50),
        rng.permutation(tracks),
    )
    plays = names[zipf(tracks, lengths.sum(), rng)].astype(np.int32)
    sessions = Sessions(
        offsets_of(lengths), plays, rng.choice([0, 0, 3], len(plays)).astype(np.uint8)
    )
    popularity = np.empty(tracks, np.int64)
    popularity[names] = 1 + 5 * tracks // np.arange(1, tracks + 1)
    network = starting_network(ModelSettings(), making.vocabulary(tracks), popularity)
    return network, making.write(folder / "sessions.parquet", sessions, tracks, 4096)


def one_pass(network, path, settings, plays):
    world, source = World(DEVICE), Source.open([path], network.vocabulary)
    trainer = Trainer(
        network, settings, world, Checkpoints(path.parent / "saved", world), Progress()
    )
    trainer.run_pass(source.subsample(plays, np.random.default_rng(0)), "benchmark")
    return trainer.progress


def ours(network, path, settings=SETTINGS):
    one_pass(network, path, settings, 50_000)  # compiles
    done = one_pass(network, path, settings, 2 * PLAYS)
    return done.events / done.seconds


def ranks(network, path):
    """One process of one thread against two, under torchrun."""
    save_network(network, path.parent / "start")
    words, settings = network.vocabulary, replace(SETTINGS, epochs=1)
    job = Job(path.parent / "start", False, [path], [], words, words, network.popularity, settings)
    threads, speeds = torch.get_num_threads(), []
    for processes in (1, 2):
        torch.set_num_threads(processes)  # shared out among the processes
        done = launch(job, Topology(processes), path.parent / f"ranks-{processes}")
        speeds.append(done.progress.events / done.progress.seconds)
    torch.set_num_threads(threads)
    print(
        f"  one rank {speeds[0]:,.0f}, two {speeds[1]:,.0f} events/s: {speeds[1] / speeds[0]:.2f}x"
    )
    print(f"  {done.bytes_exchanged / done.progress.events:,.0f} bytes exchanged per event")


def main():
    reuse_freed_memory()  # as the training processes do
    print(f"{DEVICE.type}, {torch.get_num_threads()} threads, {precision(SETTINGS, DEVICE)}")
    for tracks in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            network, path = prepared(tracks, Path(folder))
            fast, peak = ours(network, path), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(
                f"{tracks:,} tracks: {fast:,.0f} events/s, peak {peak / 2**20:.1f} GiB", flush=True
            )
            if tracks > 1_000_000:  # SparseAdam would need 30 GiB at 10M
                continue
            (slow, lstm), (helped, other_lstm) = plain_baselines(tracks), baselines(tracks)
            exact, limit = fast, max(lstm, other_lstm)
            if precision(SETTINGS, DEVICE) != "fp32":
                exact = ours(network, path, replace(SETTINGS, precision="fp32"))
            print(f"  textbook {slow:,.0f}: {fast / slow:.1f}x, and {exact / slow:.1f}x in fp32")
            print(f"  textbook with our allocator settings {helped:,.0f}: {fast / helped:.1f}x")
            print(f"  nn.LSTM alone {limit:,.0f}: {fast / limit:.0%}", flush=True)
            most = ceiling()
            print(f"  matrix products alone {most:,.0f}: {most / slow:.1f}x the textbook")
            profile(network, path)
            if PEER.exists():
                peer = sasrec(path, tracks)
                print(f"  RecTools' SASRec {peer:,.0f}: {fast / peer:.1f}x", flush=True)
            else:
                print("  RecTools' SASRec: skipped; `make bench` installs it")
            if DEVICE.type == "cpu":
                ranks(network, path)


if __name__ == "__main__":
    main()
