"""A small network that scores each candidate from its features."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.arrays import Array
from seqrec_model.blend.features import FEATURES

WIDTHS = (FEATURES, 192, 64, 1)
RIVALS_SCALE = 0.3
"""Brings the pool's largest features to about the size of a candidate's own."""


@dataclass(frozen=True, eq=False)
class Ranker:
    weights: dict[str, Tensor]

    @classmethod
    def untrained(cls, examples: Tensor, seed: int) -> "Ranker":
        """Start at random, with the features standardised as in `examples` [rows, FEATURES]."""
        generator, spread = torch.Generator().manual_seed(seed), examples.std(0)
        # A feature that never varied was never learnt, so it must not count when it does vary.
        weights = {"mean": examples.mean(0), "scale": (spread > 1e-6) / spread.clamp(min=0.05)}
        for layer, shape in enumerate(zip(WIDTHS[1:], WIDTHS, strict=False)):
            weights[f"weight{layer}"] = torch.randn(shape, generator=generator) / math.sqrt(
                shape[1]
            )
            weights[f"bias{layer}"] = torch.zeros(shape[0])
        weights["rivals0"] = torch.randn(WIDTHS[1], FEATURES, generator=generator) * 0.02
        return cls(weights)

    @property
    def parameters(self) -> list[Tensor]:
        return [value for name, value in self.weights.items() if name[-1].isdigit()]

    def logits(self, features: Tensor, sizes: Tensor) -> Tensor:
        """Score [candidates, FEATURES], which are pools of these sizes, end to end.

        A candidate is seen beside its pool's largest value of each feature, so that weak evidence
        counts for more where there is no better.
        """
        w = self.weights
        own = (features - w["mean"]) * w["scale"]
        rivals = torch.stack([pool.amax(0) for pool in own.split(sizes.tolist())]) * RIVALS_SCALE
        by_pool = F.linear(rivals, w["rivals0"], w["bias0"])
        if len(sizes) > 1:  # one pool's row is broadcast
            by_pool = by_pool.repeat_interleave(sizes, 0)
        hidden = torch.addmm(by_pool, own, w["weight0"].T)
        for layer in range(1, len(WIDTHS) - 1):
            hidden = F.linear(F.silu(hidden), w[f"weight{layer}"], w[f"bias{layer}"])
        return hidden[:, 0]

    @torch.inference_mode()
    def log_probs(self, features: Array) -> Array:
        """Return each candidate's log probability of being next, given that one of them is."""
        logits = self.logits(torch.from_numpy(features), torch.tensor([len(features)]))
        return logits.log_softmax(0).numpy().astype(np.float64)
