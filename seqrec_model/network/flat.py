"""The full softmax and its sampled approximation, to compare the tree with.

Both answer by scoring the whole catalogue. Shapes: N targets, U candidate tracks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqrec_model.network.output import Backward, Output
from seqrec_model.network.rows import Part
from seqrec_model.runtime.arrays import Array

CHUNK = 256
"""Targets scored at once, so that no batch-by-catalogue matrix is kept."""


class Candidates(NamedTuple):
    tracks: Tensor
    """[U]"""
    correction: Tensor
    """[U] The log of each track's chance of being a candidate."""
    targets: Tensor
    """[N] Positions in `tracks`."""


@dataclass(eq=False)
class FlatOutput(Output):
    popularity: Array
    negatives: int | None
    """Tracks drawn by popularity to stand beside a step's targets; None for all tracks."""

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumsum(self.popularity, dtype=np.float64)

    def plan(self, targets: Array, mine: slice, rng: np.random.Generator) -> Candidates:
        if self.negatives is None:
            tracks, chance = np.arange(len(self.popularity)), np.ones(len(self.popularity))
        else:
            total = self._cumulative[-1]
            drawn = np.searchsorted(self._cumulative, rng.random(self.negatives) * total)
            draws = np.concatenate([targets, drawn])
            tracks = np.unique(draws)
            chance = -np.expm1(-len(draws) * (self.popularity[tracks] / total))
        arrays = tracks, np.log(chance).astype(np.float32), np.searchsorted(tracks, targets[mine])
        return Candidates(*map(torch.from_numpy, arrays))

    def score(self, hidden: Tensor, plan: Candidates) -> tuple[Tensor, Backward]:
        weight = self.weight.weight.index_select(0, plan.tracks)
        bias = self.bias.weight.view(-1).index_select(0, plan.tracks) - plan.correction
        chunks = list(zip(hidden.split(CHUNK), plan.targets[:, None].split(CHUNK), strict=True))

        def logits(states: Tensor) -> Tensor:
            return torch.addmm(bias, states, weight.T)

        def backward(by_target: Tensor) -> tuple[Tensor, list[Part]]:
            by_hidden, by_weight, by_bias = [], torch.zeros_like(weight), torch.zeros_like(bias)
            for (states, targets), scale in zip(chunks, by_target.split(CHUNK), strict=True):
                by_logit = logits(states).softmax(1).mul_(-scale[:, None])
                by_logit.scatter_add_(1, targets, scale[:, None])
                by_hidden.append(by_logit @ weight)
                by_weight.addmm_(by_logit.T, states)
                by_bias += by_logit.sum(0)
            return torch.cat(by_hidden), [Part(by_weight), Part(by_bias[:, None])]

        picked = [logits(states).log_softmax(1).gather(1, targets) for states, targets in chunks]
        # Without its own correction, that estimates the target's probability in the catalogue.
        return torch.cat(picked)[:, 0] + plan.correction.index_select(0, plan.targets), backward

    def touched(self, plan: Candidates) -> Tensor:
        return plan.tracks

    def gradients(self, plan: Candidates, *wholes: Tensor) -> list[Tensor]:
        return list(wholes)

    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        best = self._all_log_probs(hidden).topk(min(k, len(self.popularity)))
        return best.indices.int().numpy(), best.values.double().numpy()

    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        return self._all_log_probs(hidden).numpy()[tracks].astype(np.float64)

    def _all_log_probs(self, hidden: Array) -> Tensor:
        state = torch.from_numpy(hidden)
        return torch.addmv(self.bias.weight.view(-1), self.weight.weight, state).log_softmax(0)
