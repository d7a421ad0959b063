"""Cut a buffer of sessions into steps, on the device. Any number of ranks gets the same steps.

Shapes: S sessions, B sessions of this rank in one step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.data.sessions import Sessions
from seqrec_model.runtime.arrays import Array
from seqrec_model.training.distributed import World

MIXERS = (0x2545F491, 0x5BD1E995)


class Batch(NamedTuple):
    spans: Tensor
    """[B, 2] Each session's start in the buffer, and its length. Padding has none."""
    plays: int
    """The most targets that a session of this step may have."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """All ranks' sessions, end to end. At five bytes a play, sharing them costs next to nothing."""

    tracks: Tensor
    feedback: Tensor
    lengths: Tensor

    @classmethod
    def gathered(cls, parts: list[Sessions], world: World) -> Self:
        """Rank r gives the parts r, r + ranks, and so on."""

        def whole(own: list[Array], dtype: type) -> Tensor:
            flat = torch.from_numpy(np.concatenate([np.empty(0, dtype), *own], dtype=dtype))
            if world.size == 1:
                return flat.to(world.device)
            sizes = torch.tensor(list(map(len, own)), dtype=torch.int64, device=world.device)
            given = zip(
                world.all_gather(flat.to(world.device)), world.all_gather(sizes), strict=True
            )
            pieces = [
                values.split(counts.tolist()) if len(counts) else () for values, counts in given
            ]
            count = sum(map(len, pieces))
            return torch.cat([pieces[n % world.size][n // world.size] for n in range(count)])

        return cls(
            whole([part.tracks for part in parts], np.int32),
            whole([part.feedback for part in parts], np.uint8),
            whole([part.lengths for part in parts], np.int64),
        )

    def batches(
        self, targets: int, world: World, rng: np.random.Generator, *, few_shapes: bool
    ) -> list[Batch]:
        """Group sessions of about one length, so that padding is rare, up to `targets` a step.

        With `few_shapes`, lengths are rounded up and every step of one length is of one size.
        """
        places = torch.arange(len(self.lengths), device=world.device)
        order = torch.argsort(
            _shuffled(places, int(rng.integers(2**31))) - (self.lengths << 32), stable=True
        )
        spans = torch.stack([self.lengths.cumsum(0) - self.lengths, self.lengths], dim=1)[order]
        longer = self.lengths.bincount().flip(0).cumsum(0).cpu().numpy()
        batches, start = [], 0
        while start < len(spans):
            plays = len(longer) - 2 - int(longer.searchsorted(start, "right"))
            plays = _rounded_up(plays) if few_shapes else plays
            count = max(targets // plays, 1)
            step = spans[start : start + count]
            own, size = (
                step[world.rank :: world.size],
                -(-(count if few_shapes else len(step)) // world.size),
            )
            batches.append(Batch(F.pad(own, (0, 0, 0, size - len(own))), plays))
            start += count
        return [batches[place] for place in rng.permutation(len(batches))]

    def most_sent(
        self, batches: list[Batch], ranks: int, *ways: Callable[[Tensor, Tensor], Tensor]
    ) -> int:
        """Count the most plays that one of these steps sends to one rank, by any of these ways."""
        spans, device = torch.cat([batch.spans for batch in batches]), self.tracks.device
        sizes = torch.tensor([len(batch.spans) for batch in batches], device=device)
        steps = torch.repeat_interleave(sizes).repeat_interleave(spans[:, 1])
        before = (spans[:, 0] + spans[:, 1] - spans[:, 1].cumsum(0)).repeat_interleave(spans[:, 1])
        positions = before + torch.arange(len(before), device=device)
        tracks = self.tracks[positions]
        return max(
            int((steps * ranks + way(tracks, positions)).bincount(minlength=1).max())
            for way in ways
        )


def _shuffled(places: Tensor, seed: int) -> Tensor:
    """Hash to 31 bits. A generator's draws would differ from one kind of device to another."""
    mixed = places + seed
    for mixer in MIXERS:
        mixed = (mixed ^ (mixed >> 15)) * mixer & 0x7FFFFFFF
    return mixed ^ (mixed >> 15)


def _rounded_up(plays: int) -> int:
    """To an even number or, from 64 on, to one of sixteen in each doubling."""
    step = 1 << max(plays.bit_length() - 5, 1)
    return -(-plays // step) * step
