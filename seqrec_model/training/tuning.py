"""Choose a device's kernels. On a GPU, first check them against the plain ones."""

import copy
import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqrec_model.data.feedback import Feedback
from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.kernels.cpu import NUMBA
from seqrec_model.kernels.interface import Kernels
from seqrec_model.kernels.plain import PLAIN
from seqrec_model.network.start import starting_network
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World, precision
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper

log = logging.getLogger("seqrec")
TOLERANCE = 0.1
"""bf16 is within about 0.02 of fp32, and a wrong kernel is nowhere near."""


def choose_kernels(model: ModelSettings, settings: FitSettings, world: World) -> Kernels:
    """Their name says why, if they are not the fast ones. Every rank gets the same."""
    if world.device.type == "cpu":
        return NUMBA
    try:
        from seqrec_model.kernels.gpu import kernels_for
    except ImportError as error:
        return _plain(f"Triton is missing ({error})")
    return checked(kernels_for(model, precision(settings, world.device)), model, settings, world)


def checked(tuned: Kernels, model: ModelSettings, settings: FitSettings, world: World) -> Kernels:
    problem = ""
    try:
        if not (error := difference(tuned, model, settings, world.device)) <= TOLERANCE:
            problem = f"a step of the {tuned.name} kernels was {error:.0%} off"
    except Exception as error:  # such as a card with too little shared memory
        problem = f"the {tuned.name} kernels failed ({type(error).__name__}: {str(error)[:200]})"
    if world.most(bool(problem)):
        return _plain(problem or f"the {tuned.name} kernels failed on another rank")
    return tuned


def _plain(reason: str) -> Kernels:
    log.warning("Training with plain torch, which is several times slower: %s", reason)
    return replace(PLAIN, name=f"plain, as {reason}")


def difference(
    tuned: Kernels,
    model: ModelSettings,
    settings: FitSettings,
    device: torch.device,
    sessions: int = 300,
) -> float:
    """Return the largest relative error, against plain fp32, of a small network's first steps.

    The second step has the first one's shape, so where there are graphs it is a replay.
    """
    rng, tracks = np.random.default_rng(0), 2 * sessions
    model = replace(model, output="huffman" if model.output == "genre" else model.output)
    start = starting_network(model, Vocabulary(np.arange(tracks)), rng.integers(1, 50, tracks))
    offsets = offsets_of(rng.integers(6, 8, 2 * sessions))
    plays = rng.integers(tracks, size=offsets[-1]), rng.integers(len(Feedback), size=offsets[-1])
    some = Sessions(offsets, plays[0].astype(np.int32), plays[1].astype(np.uint8))
    # Large steps would magnify rounding, as Adam's first ones are as long for any gradient.
    slow = FitSettings(learning_rate=1e-5, table_learning_rate=1e-3, precision=settings.precision)

    def changes(kernels: Kernels, fitting: FitSettings) -> list[Tensor]:
        shard = Shard.of(copy.deepcopy(start), World(device))
        stepper, rng = Stepper(shard, fitting, kernels), np.random.default_rng(0)
        for batch in stepper.load(Buffer.gathered([some], shard.world), 6 * sessions, rng):
            stepper.learn(batch, rng)
        tables = zip(shard.network.tables.values(), start.tables.values(), strict=True)
        moved = [after.weight.cpu() - before.weight for after, before in tables]
        return [*moved, stepper.optimizer.state["layers.moment0"].cpu(), stepper.totals.cpu()]

    pairs = zip(changes(tuned, slow), changes(PLAIN, replace(slow, precision="fp32")), strict=True)
    return float(np.max([float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs]))
