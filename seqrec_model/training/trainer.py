"""Passes over a source, for one network."""

import logging
import math
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from seqrec_model.errors import SeqrecError
from seqrec_model.kernels.interface import Kernels
from seqrec_model.network.storage import learnt
from seqrec_model.runtime.threads import at_most_threads
from seqrec_model.settings import FitSettings
from seqrec_model.training.batches import Batch, Buffer
from seqrec_model.training.checkpoints import Checkpoints, Progress
from seqrec_model.training.distributed import World
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper
from seqrec_model.training.stream import BUFFER_PLAYS, Source, read_ahead

log = logging.getLogger("seqrec")
CHECK_EVERY = 200
"""Steps between looks at the loss, each of which makes the host wait for a GPU."""
TARGETS_PER_THREAD = 768
STEPS_PER_BUFFER = 64
"""At least. A buffer's steps are each of one length, and few steps would mean much padding."""
VALIDATED_PLAYS = 50_000


def batch_targets(plays: int, world: World) -> int:
    """Small data gets small batches, so that a pass still has some hundreds of steps."""
    on_cpu = 2048 if plays < 4_000_000 else 4096  # faster, where there are steps to spare
    largest = 32_768 * world.size if world.device.type == "cuda" else on_cpu
    return min(max(plays // 300, 256), largest)


class Trainer:
    def __init__(
        self,
        shard: Shard,
        settings: FitSettings,
        kernels: Kernels,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> None:
        self.shard, self.world, self.settings = shard, shard.world, settings
        self.checkpoints, self.progress = checkpoints, progress
        self.stepper, self.saved_at = Stepper(shard, settings, kernels), time.monotonic()

    @property
    def tensors(self) -> dict[str, Tensor]:
        return learnt(self.shard.network) | self.stepper.optimizer.state

    def rng(self, purpose: str, step: int = 0) -> np.random.Generator:
        """Randomness depends only on the place in training, so a resumed run draws the same."""
        place = [self.settings.seed, len(self.progress.curves), step, *purpose.encode()]
        return np.random.default_rng(place)

    def run_pass(self, source: Source, name: str) -> dict[str, float]:
        progress, world, clock = self.progress, self.world, time.monotonic()
        progress.batch = (
            progress.batch or self.settings.batch_events or batch_targets(source.plays, world)
        )
        self.stepper.totals.copy_(torch.tensor(progress.totals, dtype=torch.float64))
        label, hidden = (
            f"Epoch {len(progress.curves) + 1} ({name})",
            None if world.is_main else True,
        )
        bar = tqdm(desc=label, total=source.plays, unit_scale=True, leave=False, disable=hidden)
        with bar, at_most_threads(progress.batch // world.size // TARGETS_PER_THREAD):
            for batch in islice(self._batches(source, self.rng("order")), progress.step, None):
                self.stepper.learn(batch, self.rng("step", progress.step))
                progress.step += 1
                bar.update(batch.plays * len(batch.spans) * world.size)
                if progress.step % CHECK_EVERY == 0:
                    clock = self._take_stock(clock)
                    self.save_if_due()
        self._take_stock(clock)
        (positive, negative), (positives, negatives) = progress.totals
        return {
            "positive_loss": positive / max(positives, 1),
            "negative_loss": negative / max(negatives, 1),
        }

    def validate(self, holdout: Source) -> dict[str, float]:
        """Score a fixed sample of the holdout's positive plays of known tracks, if it has any."""
        rng = np.random.default_rng(0)
        self.stepper.totals.zero_()
        for batch in self._batches(holdout.subsample(VALIDATED_PLAYS, rng), rng):
            self.stepper.score(batch, rng)
        loss, count = self.stepper.totals[:, 0].tolist()
        return {"holdout_loss": loss / count} if count else {}

    def finish_pass(self, curve: dict[str, float]) -> None:
        progress = self.progress
        progress.curves.append(curve)
        progress.step, progress.batch, progress.totals = 0, 0, Progress().totals
        if self.world.is_main:
            losses = ", ".join(f"{key} {value:.3f}" for key, value in curve.items())
            speed = progress.events / progress.seconds
            log.info("Epoch %d: %s; %s events/s", len(progress.curves), losses, f"{speed:,.0f}")

    def save(self, *, best: bool = False) -> None:
        self.checkpoints.save(self.progress, self.shard, self.tensors, best=best)
        self.saved_at = time.monotonic()

    def save_if_due(self) -> None:
        if self.world.most(
            time.monotonic() - self.saved_at >= self.settings.checkpoint_minutes * 60
        ):
            self.save()

    def _take_stock(self, since: float) -> float:
        progress, totals = self.progress, self.stepper.totals.tolist()
        losses, counts = map(sum, totals)
        hopeless = 5 * math.log(len(self.shard.network.vocabulary)) + 20  # guessing costs log V
        if not losses <= hopeless * counts:
            raise SeqrecError(
                f"Training diverged in epoch {len(progress.curves) + 1}: the loss is "
                f"{losses / counts:.3g}. Lower train.learning_rate or train.table_learning_rate."
            )
        now = time.monotonic()
        progress.events += round(counts - sum(progress.totals[1]))
        progress.totals, progress.seconds = totals, progress.seconds + now - since
        return now

    def _batches(self, source: Source, rng: np.random.Generator) -> Iterator[Batch]:
        world, targets = self.world, self.progress.batch
        plays = max(BUFFER_PLAYS, STEPS_PER_BUFFER * targets)
        reading, cutting = rng.spawn(2)
        buffers = source.buffers(
            self.shard.network.vocabulary, reading, plays, world.rank, world.size
        )
        for parts in read_ahead(buffers):
            yield from self.stepper.load(Buffer.gathered(parts, world), targets, cutting)
