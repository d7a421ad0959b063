"""Where training has got to, saved so that it can go on after a kill with the same result."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from seqrec_model.data.folders import HEADER, load_folder, save_folder
from seqrec_model.training.distributed import World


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


@dataclass(frozen=True)
class Checkpoints:
    """Only rank 0 touches the folder, so nodes need no shared disk."""

    folder: Path
    world: World

    def progress(self) -> Progress:
        latest = Progress()
        if self.world.is_main and (whole := sorted(self.folder.glob(f"*/{HEADER}"))):
            latest = Progress(**load_folder(whole[-1].parent)[1]["progress"])
        return self.world.broadcast_object(latest)

    def save(self, progress: Progress, tensors: dict[str, Tensor], *, best: bool = False) -> None:
        progress.checkpoint += 1
        if best:
            progress.best_checkpoint = progress.checkpoint
        if not self.world.is_main:
            return
        save_folder(self._path(progress.checkpoint), tensors, progress=asdict(progress))
        keep = {self._path(progress.checkpoint), self._path(progress.best_checkpoint)}
        for old in set(self.folder.iterdir()) - keep:
            shutil.rmtree(old)

    def restore(self, number: int, tensors: dict[str, Tensor]) -> None:
        """Overwrite the tensors, in every process, from one of rank 0's checkpoints."""
        if self.world.is_main:
            arrays, _ = load_folder(self._path(number))
            for name, tensor in tensors.items():
                tensor.copy_(torch.from_numpy(arrays.pop(name)))
        self.world.broadcast(tensors.values())

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:08d}"
