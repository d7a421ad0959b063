"""One rank's part of a network, and moving the whole to and from rank 0 a few rows at a time.

Only rank 0 touches files, so nodes need no shared disk, and a file is the same for any number of
ranks. No rank ever holds a whole table that is sharded.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqrec_model.network.network import Network
from seqrec_model.network.storage import learnt
from seqrec_model.runtime.arrays import Array, LazyRows, Rows, chunks
from seqrec_model.training import sharding
from seqrec_model.training.distributed import World
from seqrec_model.training.sharding import EVERY_RANK, Sharding


@dataclass(frozen=True, eq=False)
class Shard:
    network: Network
    """Its tables have this rank's rows alone."""
    shardings: dict[str, Sharding]
    """By table."""
    world: World

    @classmethod
    def of(cls, network: Network, world: World) -> Self:
        """Take a network whose tables hold the right rows, as a whole one's do for one rank."""
        popularity, tree = network.popularity, network.tree
        output = (
            sharding.by_subtree(tree, popularity, world.size)
            if tree
            else sharding.everywhere(len(popularity))
        )
        network.move(world.device)
        embedding = sharding.by_row(popularity, world.size)
        return cls(network, {"embedding": embedding, "output": output, "bias": output}, world)

    @classmethod
    def dealt(cls, network: Network | None, tables: Mapping[str, Rows], world: World) -> Self:
        """Deal rank 0's network out. `tables` has its rows, by the names that `learnt` gives."""
        shard = cls.of(world.broadcast_object(network.without_rows() if network else None), world)
        for name, table in shard.network.tables.items():
            rows = len(shard.shardings[name].held(world.rank))
            table.weight = table.weight.new_empty(rows, table.weight.shape[1])
            table.squares = table.squares.new_empty(rows)
        own = learnt(shard.network)
        shard.fill({name: own[name] for name in own if shard._sharding(name)}, tables)
        return shard

    def fill(self, tensors: Mapping[str, Tensor], values: Mapping[str, Rows]) -> None:
        """Overwrite each tensor with this rank's part of rank 0's values of that name."""
        world = self.world
        for name, tensor in tensors.items():
            if (spread := self._sharding(name)) is None:
                if world.is_main:
                    tensor.copy_(torch.as_tensor(values[name]))
                world.broadcast(tensor)
                continue
            for rows in chunks(len(spread.owners)):
                owners = spread.owners[rows]
                held = [
                    np.flatnonzero((owners == EVERY_RANK) | (owners == rank))
                    for rank in range(world.size)
                ]
                sent, sending, receiving = tensor[:0], [0] * world.size, [0] * world.size
                receiving[0] = len(held[world.rank])
                if world.is_main:
                    sent = torch.as_tensor(values[name][rows]).to(world.device)[
                        np.concatenate(held)
                    ]
                    sending = list(map(len, held))
                tensor[spread.places[rows][held[world.rank]]] = world.move_rows(
                    sent, sending, receiving
                )

    def write(
        self, tensors: Mapping[str, Tensor], writer: Callable[[dict[str, Rows]], None]
    ) -> None:
        """Have rank 0 pass the whole tensors to `writer`, which must read them once, in order."""
        whole: dict[str, Rows] = dict(tensors)
        for name, tensor in tensors.items():
            if spread := self._sharding(name):
                shape = len(spread.owners), *tensor.shape[1:]
                whole[name] = LazyRows(shape, partial(self._gathered, tensor, spread))
        if self.world.is_main:
            writer(whole)
            return
        for table in whole.values():
            for rows in chunks(table.shape[0]) if isinstance(table, LazyRows) else ():
                table[rows]

    def _gathered(self, tensor: Tensor, spread: Sharding, rows: slice) -> Array:
        world, owners = self.world, spread.owners[rows].clip(min=0)
        sent, sending = tensor[spread.places[rows][owners == world.rank]], [0] * world.size
        sending[0] = len(sent)
        receiving = np.bincount(owners, minlength=world.size) * world.is_main
        received = world.move_rows(sent, sending, receiving.tolist()).cpu().numpy()
        if world.size == 1 or not world.is_main:
            return received
        return received[np.argsort(np.argsort(owners, kind="stable"))]

    def _sharding(self, name: str) -> Sharding | None:
        """A table's weights, squares and moments are spread alike."""
        return self.shardings.get(name.partition(".")[0])
