"""Train on the older plays until the holdout stops improving, then on the newest plays."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.errors import SeqrecError
from seqrec_model.network.growth import grow
from seqrec_model.network.network import Network
from seqrec_model.network.storage import learnt, save_network
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.memory import return_freed_memory
from seqrec_model.runtime.threads import at_most_threads
from seqrec_model.settings import FitSettings
from seqrec_model.training.checkpoints import Checkpoints, Progress
from seqrec_model.training.distributed import CPU, World
from seqrec_model.training.optimizer import Optimizer
from seqrec_model.training.step import Batch, prepare, take_step
from seqrec_model.training.stream import Source
from seqrec_model.training.validation import validate

log = logging.getLogger("seqrec")
CHECK_EVERY = 200
"""Steps between looks at the loss, each of which makes the host wait for a GPU."""
LOADERS = 6
TARGETS_PER_THREAD = 768
WATCHED = "holdout_loss"
SHOWN = ("positive_loss", "negative_loss", WATCHED, "holdout_ndcg_20")


@dataclass(frozen=True)
class Data:
    older: Source
    fresh: Source
    """The holdout or, for a warm start, the sessions that changed."""
    vocabulary: Vocabulary
    """Of the older and fresh plays together, as is `popularity`."""
    popularity: Array


def fit(
    network: Network, data: Data, settings: FitSettings, world: World, folder: Path, *, warm: bool
) -> Progress:
    """Write `networks/final` and, unless `warm`, `networks/holdout`, which has not seen that.

    Called again on the same folder, it goes on from the last checkpoint.
    """
    checkpoints = Checkpoints(folder / "checkpoints", world)
    progress = checkpoints.progress()
    if progress.checkpoint and world.is_main:
        log.info("Resuming at epoch %d, step %d", len(progress.curves) + 1, progress.step)
    resumes_fresh = progress.older_epochs is not None
    if not warm and not resumes_fresh:
        for table in network.tables.values():  # mapped from files, they are slower to change
            table.weight = torch.from_numpy(table.weight.numpy().copy())
        _fit_older(Trainer(network, settings, world, checkpoints, progress), data)
        network.move(CPU)
        if world.is_main:
            save_network(network, folder / "networks" / "holdout")
    if progress.older_epochs is None:
        progress.older_epochs = len(progress.curves)

    fresh = data.fresh.buffers(data.vocabulary, np.random.default_rng(settings.seed))
    network = grow(network, data.vocabulary, data.popularity, fresh, settings.seed)
    trainer = Trainer(network, settings, world, checkpoints, progress)
    if resumes_fresh:
        checkpoints.restore(progress.checkpoint, trainer.tensors)
    while data.fresh.plays and len(progress.curves) < progress.older_epochs + settings.fresh_epochs:
        replay = data.older.subsample(settings.replay * data.fresh.plays, trainer.rng("replay"))
        trainer.finish_pass(trainer.run_pass(data.fresh + replay, "newest plays"))
        trainer.save_if_due()
    if world.is_main:
        save_network(network, folder / "networks" / "final")
    return progress


def batch_targets(plays: int, world: World) -> int:
    """Small data gets small batches, so that a pass still has some hundreds of steps."""
    on_cpu = 2048 if plays < 4_000_000 else 4096  # faster, where there are steps to spare
    largest = 32_768 * world.size if world.device.type == "cuda" else on_cpu
    return min(max(plays // 300, 256), largest)


def _fit_older(trainer: "Trainer", data: Data) -> None:
    progress, settings, world = trainer.progress, trainer.settings, trainer.world
    if progress.checkpoint:
        trainer.checkpoints.restore(progress.checkpoint, trainer.tensors)
    while len(progress.curves) < min(settings.epochs, progress.best_epoch + settings.patience):
        curve = trainer.run_pass(data.older, "older plays")
        curve |= world.broadcast_object(
            validate(trainer.network, data.fresh) if world.is_main else {}
        )
        best = WATCHED not in curve or all(curve[WATCHED] < c[WATCHED] for c in progress.curves)
        if best:
            progress.best_epoch = len(progress.curves) + 1
        trainer.finish_pass(curve)
        trainer.save(best=best)
    if progress.best_checkpoint != progress.checkpoint:
        trainer.checkpoints.restore(progress.best_checkpoint, learnt(trainer.network))


class Trainer:
    """Runs passes over a source for one network."""

    def __init__(
        self,
        network: Network,
        settings: FitSettings,
        world: World,
        checkpoints: Checkpoints,
        progress: Progress,
    ) -> None:
        network.move(world.device)
        return_freed_memory()  # the tables from before growing or moving
        self.network, self.settings, self.world = network, settings, world
        self.checkpoints, self.progress = checkpoints, progress
        self.optimizer, self.saved_at = Optimizer(network, settings), time.monotonic()

    @property
    def tensors(self) -> dict[str, Tensor]:
        return learnt(self.network) | self.optimizer.state

    def rng(self, purpose: str, step: int = 0) -> np.random.Generator:
        """Randomness depends only on the place in training, so a resumed run draws the same."""
        place = [self.settings.seed, len(self.progress.curves), step, *purpose.encode()]
        return np.random.default_rng(place)

    def run_pass(self, source: Source, name: str) -> dict[str, float]:
        progress, world = self.progress, self.world
        label = f"Epoch {len(progress.curves) + 1} ({name})"
        totals = torch.tensor(progress.totals, dtype=torch.float64, device=world.device)
        clock = time.monotonic()
        hidden = None if world.is_main else True  # None: shown on a terminal only
        targets = self.settings.batch_events or batch_targets(source.plays, world)
        bar = tqdm(desc=label, total=source.plays, unit_scale=True, leave=False, disable=hidden)
        with bar, at_most_threads(targets // world.size // TARGETS_PER_THREAD):
            for batch in self._batches(source, targets):
                totals += take_step(self.network, self.optimizer, batch, self.settings, world)
                progress.step += 1
                progress.events += batch.targets
                bar.update(batch.targets)
                if progress.step % CHECK_EVERY == 0:
                    clock = self._take_stock(totals, clock)
                    self.save_if_due()
        self._take_stock(totals, clock)
        (positive, negative), (positives, negatives) = progress.totals
        curve = {"positive_loss": positive / max(positives, 1)}
        return curve | {"negative_loss": negative / max(negatives, 1)}

    def finish_pass(self, curve: dict[str, float]) -> None:
        progress = self.progress
        progress.curves.append(curve)
        progress.step, progress.totals = 0, Progress().totals
        if self.world.is_main:
            losses = ", ".join(f"{key} {curve[key]:.3f}" for key in SHOWN if key in curve)
            speed = progress.events / progress.seconds
            log.info("Epoch %d: %s; %s events/s", len(progress.curves), losses, f"{speed:,.0f}")

    def save(self, *, best: bool = False) -> None:
        self.checkpoints.save(self.progress, self.tensors, best=best)
        self.saved_at = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self.saved_at >= self.settings.checkpoint_minutes * 60:
            self.save()

    def _take_stock(self, totals: Tensor, since: float) -> float:
        self.progress.totals = totals.tolist()
        losses, counts = map(sum, self.progress.totals)
        hopeless = 5 * math.log(len(self.network.vocabulary)) + 20  # guessing costs log V
        if not losses <= hopeless * counts:
            raise SeqrecError(
                f"Training diverged in epoch {len(self.progress.curves) + 1}: the loss is "
                f"{losses / counts:.3g}. Lower train.learning_rate or train.table_learning_rate."
            )
        now = time.monotonic()
        self.progress.seconds += now - since
        return now

    def _batches(self, source: Source, targets: int) -> Iterator[Batch]:
        stream = source.batches(self.network.vocabulary, targets, self.rng("order"))
        steps = islice(enumerate(stream), self.progress.step, None)

        def build(step: int, sessions: Sessions) -> Batch:
            rng = self.rng("step", step)
            return prepare(self.network, sessions, self.settings, self.world, rng)

        if self.world.device.type == "cpu":  # loader threads would only take cores from the step
            return (build(*step) for step in steps)
        return _ahead(build, steps)


def _ahead(
    build: Callable[[int, Sessions], Batch], steps: Iterator[tuple[int, Sessions]]
) -> Iterator[Batch]:
    """Build batches on other threads, in order, a few steps early."""
    with ThreadPoolExecutor(LOADERS) as pool:
        pending: deque[Future[Batch]] = deque()
        for step in steps:
            pending.append(pool.submit(build, *step))
            if len(pending) > LOADERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
