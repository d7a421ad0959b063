"""Where training has got to, saved so that it can go on after a kill with the same result."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor

from seqrec_model.data.folders import HEADER, load_folder, save_folder
from seqrec_model.training.distributed import World
from seqrec_model.training.shard import Shard


@dataclass
class Progress:
    curves: list[dict[str, float]] = field(default_factory=list)
    """One entry per finished pass."""
    older_epochs: int | None = None
    """Set once the passes over the older plays are over."""
    step: int = 0
    """Steps taken in the unfinished pass."""
    totals: list[list[float]] = field(default_factory=lambda: [[0.0, 0.0], [0.0, 0.0]])
    """That pass's two summed losses, and their counts of targets."""
    events: int = 0
    seconds: float = 0.0
    best_epoch: int = 0
    best_checkpoint: int = 0
    checkpoint: int = 0
    kernels: str = ""
    """The name of those last used."""
    batch: int = 0
    """Targets a step in the unfinished pass, which goes on so with any number of ranks."""


@dataclass(frozen=True)
class Checkpoints:
    """Every rank must make each call, though only rank 0 touches the folder."""

    folder: Path
    world: World

    def progress(self) -> Progress:
        latest = Progress()
        if self.world.is_main and (whole := sorted(self.folder.glob(f"*/{HEADER}"))):
            latest = Progress(**load_folder(whole[-1].parent)[1]["progress"])
        return self.world.broadcast_object(latest)

    def save(
        self, progress: Progress, shard: Shard, tensors: dict[str, Tensor], *, best: bool = False
    ) -> None:
        progress.checkpoint += 1
        if best:
            progress.best_checkpoint = progress.checkpoint
        path = self._path(progress.checkpoint)
        shard.write(tensors, lambda whole: save_folder(path, whole, progress=asdict(progress)))
        if self.world.is_main:
            for old in set(self.folder.iterdir()) - {path, self._path(progress.best_checkpoint)}:
                shutil.rmtree(old)

    def restore(self, number: int, shard: Shard, tensors: dict[str, Tensor]) -> None:
        shard.fill(tensors, load_folder(self._path(number))[0] if self.world.is_main else {})

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:08d}"
