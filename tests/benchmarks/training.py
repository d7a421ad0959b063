"""Training events per second, reading included, beside the release and the textbook trainer.

Runs on a GPU if there is one. Arguments: the catalogue sizes; the default is 1M.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary, keys_of
from seqrec_model.kernels import plain
from seqrec_model.network.start import starting_network
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.runtime.memory import reuse_freed_memory
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.checkpoints import Checkpoints, Progress
from seqrec_model.training.distributed import World, device_type, precision
from seqrec_model.training.shard import Shard
from seqrec_model.training.stream import Source
from seqrec_model.training.trainer import Trainer, batch_targets
from seqrec_model.training.tuning import choose_kernels
from tests.benchmarks.release import released
from tests.model import making

DEVICE = torch.device(device_type(FitSettings()))
SETTINGS = FitSettings(batch_events=batch_targets(20_000_000, World(DEVICE)))
"""The defaults for 20M plays. On a CPU that is the textbook's batch, and fewer plays are timed."""
PLAYS = 50_000_000 if DEVICE.type == "cuda" else 1_000_000
WIDTH, BATCH, STEPS, NEGATIVES = 128, 256, 16, 2048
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
    dtype = torch.bfloat16 if precision(SETTINGS, DEVICE) == "bf16" else torch.float32
    batch = 2048 if DEVICE.type == "cuda" else BATCH
    inputs = torch.randn(STEPS, batch, WIDTH, device=DEVICE, requires_grad=True)

    def step():
        loss = plain.layer(lstm, inputs.to(dtype)).float().sum()
        loss.backward()
        return loss

    return speed(step, batch * STEPS)


def baselines(tracks):
    return textbook(tracks), bare_lstm()


def plain_baselines(tracks):
    """In a new process, which has the allocator's default settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(baselines, tracks).result()


def sasrec(path, tracks):
    command = [PEER, Path(__file__).with_name("sasrec.py"), path, str(tracks)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def prepared(tracks, folder, plays=PLAYS):
    """Return the default network, and a file of sessions of 5 to 50 Zipf-popular tracks."""
    rng = np.random.default_rng(0)
    lengths, names = (
        (5 + rng.geometric(1 / 13, plays // 17) - 1).clip(max=50),
        rng.permutation(tracks),
    )
    plays = names[zipf(tracks, lengths.sum(), rng)].astype(np.int32)
    sessions = Sessions(
        offsets_of(lengths), plays, rng.choice([0, 0, 3], len(plays)).astype(np.uint8)
    )
    popularity = np.empty(tracks, np.int64)
    popularity[names] = 1 + 5 * tracks // np.arange(1, tracks + 1)
    keys = np.sort(keys_of(map(str, range(tracks))))
    network = starting_network(ModelSettings(), Vocabulary(keys), popularity)
    sessions = replace(sessions, tracks=keys[plays])
    return network, making.write(folder / "sessions.parquet", sessions, 4096)


def ours(network, path, settings=SETTINGS):
    world, source = World(DEVICE), Source.open([path], network.vocabulary)
    kernels, saved = (
        choose_kernels(network.settings, settings, world),
        Checkpoints(path.parent, world),
    )
    trainer = Trainer(Shard.of(network, world), settings, kernels, saved, Progress())
    # The first pass compiles, and on a GPU captures a graph for each length.
    for plays in (50_000 if DEVICE.type == "cpu" else 5_000_000, 2 * PLAYS):
        trainer.progress = Progress()
        trainer.run_pass(source.subsample(plays, np.random.default_rng(0)), "benchmark")
    print(f"  {kernels.name} kernels, {precision(settings, DEVICE)}")
    return trainer.progress.events / trainer.progress.seconds


RELEASE = """
import sys, tempfile, dataclasses, pathlib
from tests.benchmarks import training
training.reuse_freed_memory()
training.PLAYS = int(sys.argv[2])
with tempfile.TemporaryDirectory() as folder:
    given = training.prepared(int(sys.argv[1]), pathlib.Path(folder))
    print(training.ours(*given, dataclasses.replace(training.SETTINGS, precision=sys.argv[3])))
"""


def release(tracks, exactness):
    """The release's own benchmark, on the same plays."""
    command = [sys.executable, "-c", RELEASE, str(tracks), str(PLAYS), exactness]
    return float(subprocess.check_output(command, **released()).split()[-1])


def main():
    reuse_freed_memory()  # as the training processes do
    print(f"{DEVICE.type}, {torch.get_num_threads()} threads")
    for tracks in map(int, sys.argv[1:] or [1_000_000]):
        with tempfile.TemporaryDirectory() as folder:
            network, path = prepared(tracks, Path(folder))
            for exactness in sorted({"fp32", precision(SETTINGS, DEVICE)}, reverse=True):
                rounds = [  # in turns, as a shared machine's speed drifts
                    (
                        ours(network, path, replace(SETTINGS, precision=exactness)),
                        release(tracks, exactness) if tracks <= 1_000_000 else 0,
                    )
                    for _ in range(3)
                ]
                fast, before = np.median(rounds, axis=0)
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
                print(f"{tracks:,} tracks: {fast:,.0f} events/s, peak {peak:.1f} GiB", flush=True)
                if before:
                    print(f"  the release {before:,.0f}: {fast / before:.2f}x", flush=True)
            if tracks > 1_000_000:  # SparseAdam would need 30 GiB at 10M
                continue
            (slow, lstm), (helped, other_lstm) = plain_baselines(tracks), baselines(tracks)
            print(f"  textbook {slow:,.0f}: {fast / slow:.1f}x")
            print(f"  textbook with our allocator settings {helped:,.0f}: {fast / helped:.1f}x")
            limit = max(lstm, other_lstm)
            print(f"  nn.LSTM alone {limit:,.0f}: {fast / limit:.0%}", flush=True)
            if PEER.exists():
                peer = sasrec(path, tracks)
                print(f"  RecTools' SASRec {peer:,.0f}: {fast / peer:.1f}x", flush=True)
            else:
                print("  RecTools' SASRec: skipped; `make bench` installs it")


if __name__ == "__main__":
    main()
