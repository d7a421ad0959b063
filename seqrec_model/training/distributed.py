"""The processes that train together, and the device that each one uses."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeVar, cast

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.errors import SeqrecError
from seqrec_model.settings import FitSettings

Value = TypeVar("Value")
CPU = torch.device("cpu")


Exchange = Callable[[], object]
Exchanging = Generator[Exchange, None, Value]
"""Work that stops at each exchange between ranks, and yields it for its caller to carry out.

So CUDA graphs can hold the work between exchanges, while NCCL is called in the usual way.
"""


def finish(work: Exchanging[Value]) -> Value:
    """Run such work to its end."""
    try:
        while True:
            next(work)()
    except StopIteration as end:
        return cast(Value, end.value)


@dataclass
class World:
    device: torch.device = CPU
    rank: int = 0
    size: int = 1
    bytes_exchanged: int = 0
    """Sent by this rank's steps."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_reduce(self, parts: Sequence[Tensor]) -> Exchanging[Sequence[Tensor]]:
        """Sum each float32 tensor over the ranks, in one exchange."""
        if self.size == 1:
            return parts
        flat = torch.cat([part.reshape(-1) for part in parts])
        yield partial(self._counted, dist.all_reduce, flat)
        pieces = flat.split([part.numel() for part in parts])
        return [piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True)]

    def all_to_all(self, sent: Tensor) -> Exchanging[Tensor]:
        """Send each rank its equal part of a tensor."""
        received = torch.empty_like(sent)
        # As bytes, since gloo lacks some types.
        yield partial(
            self._counted,
            dist.all_to_all_single,
            received.view(torch.uint8),
            sent.view(torch.uint8),
        )
        return received

    def all_gather(self, own: Tensor) -> list[Tensor]:
        """Return each rank's vector. They may differ in length."""
        if self.size == 1:
            return [own]
        lengths = own.new_zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(own)
        dist.all_reduce(lengths)
        padded = F.pad(own, (0, max(int(lengths.max()), 1) - len(own)))
        parts = [torch.empty_like(padded) for _ in range(self.size)]
        dist.all_gather(parts, padded)
        return [part[:length] for part, length in zip(parts, lengths.tolist(), strict=True)]

    def move_rows(self, rows: Tensor, sending: list[int], receiving: list[int]) -> Tensor:
        """Send so many rows to each rank, and return so many from each."""
        if self.size == 1:
            return rows
        received = rows.new_empty(sum(receiving), *rows.shape[1:])
        dist.all_to_all_single(received, rows.contiguous(), receiving, sending)
        return received

    def most(self, value: int) -> int:
        """Return the largest of the ranks' values."""
        return int(torch.cat(self.all_gather(torch.tensor([value], device=self.device))).max())

    def broadcast(self, tensor: Tensor) -> None:
        """Overwrite a tensor with rank 0's."""
        if self.size > 1:
            dist.broadcast(tensor, src=0)

    def broadcast_object(self, value: Value | None) -> Value:
        """Return rank 0's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return cast(Value, box[0])

    def _counted(self, exchange: Callable[..., object], *tensors: Tensor) -> None:
        exchange(*tensors)
        self.bytes_exchanged += tensors[0].nbytes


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
