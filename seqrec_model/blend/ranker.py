"""A small network that scores each candidate from its features.

Shapes: C candidates of all pools end to end, F features.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqrec_model.blend.names import FEATURES
from seqrec_model.data.folders import load_folder, save_folder
from seqrec_model.runtime.arrays import Array

WIDTHS = (192, 64)
RIVALS_SCALE = 0.3
"""Brings the pool's largest features to about the size of a candidate's own."""

FORMAT_1_FEATURES = FEATURES[:72]
FORMAT_1_WEIGHTS = {
    "weight0": "own.weight",
    "rivals0": "rivals.weight",
    "bias0": "rivals.bias",
    "weight1": "hidden.weight",
    "bias1": "hidden.bias",
    "weight2": "score.weight",
    "bias2": "score.bias",
}


class Ranker(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        """Make one without values. `untrained` and `from_arrays` give it some."""
        super().__init__()
        self.features = tuple(features)
        self.columns = [FEATURES.index(name) for name in features]
        self.register_buffer("mean", torch.empty(len(features)))
        self.register_buffer("scale", torch.empty(len(features)))
        with torch.device("meta"):
            self.own = nn.Linear(len(features), WIDTHS[0], bias=False)
            self.rivals = nn.Linear(len(features), WIDTHS[0])
            self.hidden = nn.Linear(*WIDTHS)
            self.score = nn.Linear(WIDTHS[1], 1)

    @classmethod
    def untrained(cls, examples: Tensor, seed: int) -> Self:
        """Start at random, with the features standardised as in `examples` [C, F]."""
        generator, spread = torch.Generator().manual_seed(seed), examples.std(0)
        # A feature that never varied was never learnt, so it must not count when it does vary.
        values = {"mean": examples.mean(0), "scale": (spread > 1e-6) / spread.clamp(min=0.05)}
        ranker = cls(FEATURES)
        for name in ("own", "hidden", "score", "rivals"):
            layer = ranker.get_submodule(name)
            assert isinstance(layer, nn.Linear)
            size = 0.02 if name == "rivals" else 1 / math.sqrt(layer.in_features)
            values[f"{name}.weight"] = torch.randn(layer.weight.shape, generator=generator) * size
            if layer.bias is not None:
                values[f"{name}.bias"] = torch.zeros(layer.out_features)
        ranker.load_state_dict(values, assign=True)
        return ranker

    def forward(self, features: Tensor, sizes: Tensor) -> Tensor:
        """Return a logit for each row of `features` [C, F], which are pools of these sizes.

        A candidate is seen beside its pool's largest value of each feature, so that weak evidence
        counts for more where there is no better.
        """
        own = (features - self.mean) * self.scale
        rivals = torch.stack([pool.amax(0) for pool in own.split(sizes.tolist())]) * RIVALS_SCALE
        by_pool = self.rivals(rivals)
        if len(sizes) > 1:  # one pool's row is broadcast
            by_pool = by_pool.repeat_interleave(sizes, 0)
        hidden = self.hidden(F.silu(torch.addmm(by_pool, own, self.own.weight.T)))
        logits: Tensor = self.score(F.silu(hidden))[:, 0]
        return logits

    @torch.inference_mode()
    def log_probs(self, features: Array) -> Array:
        """Return each candidate's log probability of being next, given that one of them is.

        `features` has a column for each of FEATURES.
        """
        if self.features != FEATURES:
            features = features.take(self.columns, axis=1)
        logits = self.forward(torch.from_numpy(features), torch.tensor([len(features)]))
        return logits.log_softmax(0).numpy().astype(np.float64)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], header: Mapping[str, Any]) -> Self | None:
        """Open what `stored` returned, or what format 1 did."""
        if not arrays:
            return None
        ranker = cls(header.get("features", FORMAT_1_FEATURES))
        values = {FORMAT_1_WEIGHTS.get(k, k): torch.from_numpy(v) for k, v in arrays.items()}
        ranker.load_state_dict(values, assign=True)
        return ranker


def stored(ranker: Ranker | None) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the arrays and the header's entries that stand for a ranker, or for none."""
    return ({}, {}) if ranker is None else (ranker.state_dict(), {"features": ranker.features})


def save_ranker(ranker: Ranker | None, folder: Path) -> None:
    arrays, header = stored(ranker)
    save_folder(folder, arrays, **header)


def load_ranker(folder: Path) -> Ranker | None:
    return Ranker.from_arrays(*load_folder(folder))
