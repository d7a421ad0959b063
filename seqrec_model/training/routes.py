"""Send a step's tracks to the ranks that hold their rows, in tensors of a fixed size.

Shapes: N tracks of this rank, W ranks, C slots that one rank has at another.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from seqrec_model.runtime.arrays import Array
from seqrec_model.training.distributed import Exchanging, World


@dataclass(frozen=True, eq=False)
class Directory:
    """Per track: the rank to send it to, or -1 if any will do, and what that rank calls it."""

    ranks: Tensor
    names: Tensor
    world: World

    @classmethod
    def of(cls, ranks: Array, names: Array, world: World) -> Self:
        return cls(
            torch.from_numpy(ranks).to(world.device),
            torch.from_numpy(names).to(world.device),
            world,
        )

    def destinations(self, tracks: Tensor, positions: Tensor) -> Tensor:
        """Tracks that any rank can serve are dealt out by their `positions` in the buffer."""
        ranks = self.ranks[tracks].long()
        return torch.where(ranks < 0, positions % self.world.size, ranks)

    def route(self, tracks: Tensor, positions: Tensor, capacity: int) -> Exchanging["Route"]:
        """A track of -1 is padding. No rank may get over `capacity` of the others."""
        world, real, count = self.world, tracks >= 0, len(tracks)
        names = torch.where(real, self.names[tracks.clamp(min=0)], -1)
        if world.size == 1:
            return Route(world, names, None, None)
        ranks = self.destinations(tracks.clamp(min=0), positions)
        goes = (ranks == torch.arange(world.size, device=tracks.device)[:, None]) & real
        slots = ranks * capacity + goes.cumsum(1).gather(0, ranks[None])[0] - 1
        room = world.size * capacity
        sources = slots.new_full((room + 1,), -1)  # the last one takes the padding
        sources.scatter_(
            0, torch.where(real, slots, room), torch.arange(count, device=tracks.device)
        )
        used, sources = sources[:room] >= 0, sources[:room].clamp(min=0)
        arrived = yield from world.all_to_all(torch.where(used, names[sources], -1))
        return Route(world, arrived, sources, slots * real)


@dataclass(frozen=True, eq=False)
class Route:
    world: World
    names: Tensor
    """[W * C] What has arrived here, with -1 in the empty slots. For one rank it is [N]."""
    sources: Tensor | None
    slots: Tensor | None

    def send(self, values: Tensor) -> Exchanging[Tensor]:
        """From a value per track here, to one per slot at the tracks' ranks."""
        if self.sources is None:
            return values
        return (yield from self.world.all_to_all(values.index_select(0, self.sources)))

    def reply(self, values: Tensor) -> Exchanging[Tensor]:
        """The way back. Padding gets some other track's value."""
        if self.slots is None:
            return values
        return (yield from self.world.all_to_all(values)).index_select(0, self.slots)
