"""The processes that train together, and the device that each one uses."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from seqrec_model.errors import SeqrecError
from seqrec_model.network.rows import Part
from seqrec_model.settings import FitSettings

Value = TypeVar("Value")
CPU = torch.device("cpu")


@dataclass
class World:
    device: torch.device = CPU
    rank: int = 0
    size: int = 1
    bytes_exchanged: int = 0

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_reduce(self, parts: Sequence[Part], *, idle: bool = False) -> list[Tensor]:
        """Sum each tensor over the processes that are not idle, in one exchange."""
        if self.size == 1:
            return [part.values for part in parts]
        flat, wholes = lay_out(parts, idle=idle)
        dist.all_reduce(flat)
        self.bytes_exchanged += flat.nbytes
        return wholes

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors with rank 0's."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, src=0)

    def broadcast_object(self, value: Value) -> Value:
        """Return rank 0's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]


def lay_out(parts: Sequence[Part], *, idle: bool = False) -> tuple[Tensor, list[Tensor]]:
    """Return a vector and, as views of it, the whole tensors, with zeros for others' rows."""
    sizes = [part.shape.numel() for part in parts]
    flat = parts[0].values.new_zeros(sum(sizes))
    wholes = [piece.view(part.shape) for piece, part in zip(flat.split(sizes), parts, strict=True)]
    if not idle:
        for whole, (values, start, _) in zip(wholes, parts, strict=True):
            whole[start : start + len(values)] = values
    return flat, wholes


def device_type(settings: FitSettings) -> str:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SeqrecError("train.device is cuda, but torch sees no GPU. Use auto or cpu.")
    return "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"


def device_of(settings: FitSettings, local_rank: int) -> torch.device:
    """Return this process's device, and make it the current one."""
    if device_type(settings) == "cpu":
        return CPU
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)


def precision(settings: FitSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


@contextmanager
def joined(settings: FitSettings, meet_at: str, timeout: timedelta) -> Iterator[World]:
    """Join the processes that torchrun started: on NCCL with a GPU each, else on gloo."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = device_of(settings, int(os.environ["LOCAL_RANK"]))
    if size > 1:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, meet_at, timeout, world_size=size, rank=rank)
    yield World(device, rank, size)
    if size > 1:
        dist.barrier()
        dist.destroy_process_group()
