"""The output layers as training sees them: log probabilities, and the way back from them.

Gradients are written by hand, so that none is as large as a table.
Shapes: N targets of this rank, of which -1 is padding; D hidden size; U candidate tracks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.kernels.interface import Kernels, Paths, Uses
from seqrec_model.training.distributed import Exchanging
from seqrec_model.training.gradients import Gradient, split
from seqrec_model.training.routes import Directory
from seqrec_model.training.shard import Shard
from seqrec_model.training.sharding import local_branches
from seqrec_model.tree.structure import Tree

CHUNK = 256
"""Targets that a flat output scores at once, so that no batch-by-catalogue matrix is kept."""


class Scored(NamedTuple):
    log_probs: Tensor
    backward: Callable[[Tensor], Exchanging[tuple[Tensor, Gradient, Gradient]]]
    """From the loss's gradient by those, to that by the hidden states, the weight and the bias."""


class TreeOutput:
    """Each target's state goes to the rank that holds its path, and is scored there."""

    def __init__(self, shard: Shard, tree: Tree, kernels: Kernels) -> None:
        nodes, world, output = shard.shardings["output"], shard.world, shard.network.output
        self.kernels, self.replicated = kernels, nodes.replicated
        leaves = nodes.owners[tree.leaf_branch >> 1], local_branches(tree.leaf_branch, nodes)
        self.directory = Directory.of(*leaves, world)
        above = torch.from_numpy(local_branches(tree.node_branch[nodes.held(world.rank)], nodes))
        deepest = int(tree.depths.max())
        self.paths = Paths(
            output.weight.weight, output.bias.weight, above.to(world.device), deepest
        )

    def score(
        self, hidden: Tensor, targets: Tensor, positions: Tensor, capacity: int
    ) -> Exchanging[Scored]:
        route = yield from self.directory.route(targets, positions, capacity)
        states = yield from route.send(hidden)
        if states.is_cpu:  # its kernels read fp32, and would each convert
            states = states.float()
        walked = self.kernels.walk(states, route.names, self.paths)

        def backward(by_target: Tensor) -> Exchanging[tuple[Tensor, Gradient, Gradient]]:
            scales = yield from route.send(by_target)
            by_state = walked.by_hidden.mul_(scales[:, None]).to(hidden.dtype)
            by_hidden = yield from route.reply(by_state)
            slopes = walked.slopes * scales
            weight, bias = (
                split(Uses(walked.nodes, slopes, vectors), self.replicated, self.kernels)
                for vectors in (states, torch.ones_like(scales)[:, None])
            )
            if route.slots is not None:
                by_hidden = by_hidden * (targets >= 0)[:, None]
            return by_hidden, weight, bias

        return Scored((yield from route.reply(walked.log_probs)), backward)


class FlatOutput:
    """Every rank holds the whole table. Its shapes vary, so no CUDA graph can hold it."""

    def __init__(self, shard: Shard) -> None:
        network = shard.network
        self.world, self.output = shard.world, network.output
        self.negatives = (
            network.settings.negatives if network.settings.output == "sampled" else None
        )
        self.chances = torch.tensor(
            network.popularity / network.popularity.sum(), device=shard.world.device
        )
        self.cumulative = self.chances.cumsum(0)

    def score(self, hidden: Tensor, targets: Tensor, rng: np.random.Generator) -> Scored:
        tracks, correction = self._candidates(targets, rng)
        weight = self.output.weight.weight[tracks]
        bias = self.output.bias.weight[tracks, 0] - correction
        places = torch.searchsorted(tracks, targets.long())
        chunks = list(zip(hidden.float().split(CHUNK), places[:, None].split(CHUNK), strict=True))

        def logits(states: Tensor) -> Tensor:
            return torch.addmm(bias, states, weight.T)

        def backward(by_target: Tensor) -> Exchanging[tuple[Tensor, Gradient, Gradient]]:
            by_hidden, by_weight, by_bias = [], torch.zeros_like(weight), torch.zeros_like(bias)
            for (states, wanted), scale in zip(chunks, by_target.split(CHUNK), strict=True):
                by_logit = logits(states).softmax(1).mul_(-scale[:, None])
                by_logit.scatter_add_(1, wanted, scale[:, None])
                by_hidden.append(by_logit @ weight)
                by_weight.addmm_(by_logit.T, states)
                by_bias += by_logit.sum(0)
            gradients = (
                Gradient(None, tracks.int(), F.pad(sums, (0, 1), value=1))
                for sums in (by_weight, by_bias[:, None])
            )
            yield from ()
            return torch.cat(by_hidden).to(hidden.dtype), next(gradients), next(gradients)

        picked = [logits(states).log_softmax(1).gather(1, wanted) for states, wanted in chunks]
        # Without its own correction, that estimates the target's probability in the catalogue.
        return Scored(torch.cat(picked)[:, 0] + correction[places], backward)

    def _candidates(self, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return the tracks [U], and the log of each one's chance of being among them."""
        if self.negatives is None:
            tracks = torch.arange(len(self.chances), device=targets.device)
            return tracks, torch.zeros_like(tracks, dtype=torch.float32)
        drawn = torch.searchsorted(
            self.cumulative,
            self.cumulative.new_tensor(rng.random(self.negatives)) * self.cumulative[-1],
        )
        draws = torch.cat([*self.world.all_gather(targets[targets >= 0].long()), drawn])
        tracks = draws.unique()
        return tracks, (-torch.expm1(-len(draws) * self.chances[tracks])).log().float()
