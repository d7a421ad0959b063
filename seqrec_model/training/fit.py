"""Train on the older plays until the holdout's loss stops falling, then on the newest plays.

On real logs that loss is lowest after an epoch or two. Rankings go on improving for several more,
but only as the network memorises pairs of tracks, which counts already hold.
"""

import logging
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.network.growth import grow
from seqrec_model.network.storage import learnt, load_network, save_network
from seqrec_model.runtime.arrays import Array
from seqrec_model.runtime.memory import return_freed_memory
from seqrec_model.settings import FitSettings
from seqrec_model.training.checkpoints import Checkpoints, Progress
from seqrec_model.training.distributed import World
from seqrec_model.training.shard import Shard
from seqrec_model.training.stream import Source
from seqrec_model.training.trainer import Trainer
from seqrec_model.training.tuning import choose_kernels

log = logging.getLogger("seqrec")
WATCHED = "holdout_loss"


@dataclass(frozen=True)
class Data:
    older: Source
    fresh: Source
    """The holdout or, for a warm start, the sessions that changed."""
    vocabulary: Vocabulary
    """Of the older and fresh plays together, as is `popularity`."""
    popularity: Array


def fit(
    start: Path, data: Data, settings: FitSettings, world: World, folder: Path, *, warm: bool
) -> Progress:
    """Write `networks/final` and, unless `warm`, `networks/holdout`, which has not seen that.

    Called again on the same folder, by any number of ranks, it goes on from the last checkpoint.
    """
    checkpoints = Checkpoints(folder / "checkpoints", world)
    progress = checkpoints.progress()
    if progress.checkpoint and world.is_main:
        log.info("Resuming at epoch %d, step %d", len(progress.curves) + 1, progress.step)
    network = load_network(start) if world.is_main else None
    model = world.broadcast_object(network.settings if network else None)
    kernels = choose_kernels(model, settings, world)
    progress.kernels, resumes_fresh = kernels.name, progress.older_epochs is not None

    def save(shard: Shard, name: str) -> None:
        shard.write(
            learnt(shard.network), partial(save_network, shard.network, folder / "networks" / name)
        )

    if not warm:
        if not resumes_fresh:
            shard = Shard.dealt(network, learnt(network) if network else {}, world)
            network = None  # unmaps its files
            _fit_older(Trainer(shard, settings, kernels, checkpoints, progress), data)
            save(shard, "holdout")
            del shard
            return_freed_memory()
        network = load_network(folder / "networks" / "holdout") if world.is_main else None
    if progress.older_epochs is None:
        progress.older_epochs = len(progress.curves)

    if network is None:
        shard = Shard.dealt(None, {}, world)
    else:
        fresh = chain.from_iterable(
            data.fresh.buffers(data.vocabulary, np.random.default_rng(settings.seed))
        )
        shard = Shard.dealt(
            *grow(network, data.vocabulary, data.popularity, fresh, settings.seed), world
        )
        network = None
    trainer = Trainer(shard, settings, kernels, checkpoints, progress)
    if resumes_fresh:
        checkpoints.restore(progress.checkpoint, shard, trainer.tensors)
    while data.fresh.plays and len(progress.curves) < progress.older_epochs + settings.fresh_epochs:
        replay = data.older.subsample(settings.replay * data.fresh.plays, trainer.rng("replay"))
        trainer.finish_pass(trainer.run_pass(data.fresh + replay, "newest plays"))
        trainer.save_if_due()
    save(shard, "final")
    return progress


def _fit_older(trainer: Trainer, data: Data) -> None:
    progress, settings, shard = trainer.progress, trainer.settings, trainer.shard
    if progress.checkpoint:
        trainer.checkpoints.restore(progress.checkpoint, shard, trainer.tensors)
    while len(progress.curves) < min(settings.epochs, progress.best_epoch + settings.patience):
        curve = trainer.run_pass(data.older, "older plays") | trainer.validate(data.fresh)
        best = WATCHED not in curve or all(curve[WATCHED] < c[WATCHED] for c in progress.curves)
        if best:
            progress.best_epoch = len(progress.curves) + 1
        trainer.finish_pass(curve)
        trainer.save(best=best)
    if progress.best_checkpoint != progress.checkpoint:
        trainer.checkpoints.restore(progress.best_checkpoint, shard, learnt(shard.network))
