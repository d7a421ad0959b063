"""A small network that scores each candidate from its features, and sets feedback's strengths.

Shapes: N pools, C candidates in each, F features, S kinds of steering.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqrec_model.blend.names import FEATURES
from seqrec_model.blend.scoring import Weights, score_pool
from seqrec_model.blend.steering import LEARNT, LEAST, USUAL
from seqrec_model.data.folders import load_folder, save_folder
from seqrec_model.runtime.arrays import Array

WIDTHS = (128, 48)
RIVALS_SCALE = 0.3
"""Brings the pool's largest features to about the size of a candidate's own."""


class Ranker(nn.Module):
    mean: Tensor
    scale: Tensor
    least: Tensor
    learnt: Tensor

    def __init__(self, features: Sequence[str], values: Mapping[str, Tensor]) -> None:
        """`values` is a state dict, which it takes over."""
        super().__init__()
        self.features = tuple(features)
        self.columns = np.array([FEATURES.index(name) for name in features])
        self.groups = {name.partition(".")[0] for name in features}
        second, first = values["hidden.weight"].shape
        with torch.device("meta"):
            self.register_buffer("mean", torch.empty(len(features)))
            self.register_buffer("scale", torch.empty(len(features)))
            self.own = nn.Linear(len(features), first, bias=False)
            self.rivals = nn.Linear(len(features), first)
            self.hidden = nn.Linear(first, second)
            self.outputs = nn.Linear(second, 1 + len(LEAST))
        self.load_state_dict(values, assign=True)
        self.register_buffer("learnt", torch.tensor(LEARNT), persistent=False)
        self.register_buffer("least", torch.tensor(LEAST), persistent=False)

    @classmethod
    def untrained(cls, features: Sequence[str], examples: Tensor, seed: int) -> Self:
        """Start at random, with the features standardised as in `examples` [rows, F]."""
        generator, spread = torch.Generator().manual_seed(seed), examples.std(0)

        def random(rows: int, columns: int) -> Tensor:
            return torch.randn(rows, columns, generator=generator) / math.sqrt(columns)

        values = {
            "mean": examples.mean(0),
            # A feature that never varied was never learnt, so it must not count when it does vary.
            "scale": (spread > 1e-6) / spread.clamp(min=0.05),
            "own.weight": random(WIDTHS[0], len(features)),
            "rivals.weight": random(WIDTHS[0], len(features)) / 6,
            "rivals.bias": torch.zeros(WIDTHS[0]),
            "hidden.weight": random(WIDTHS[1], WIDTHS[0]),
            "hidden.bias": torch.zeros(WIDTHS[1]),
        }
        return cls(features, values | _with_usual_strengths(random(1, WIDTHS[1]), torch.zeros(1)))

    def forward(self, features: Tensor, rivals: Tensor, steering: Tensor) -> tuple[Tensor, Tensor]:
        """Return each candidate's logit had every play been a listen, and what feedback adds.

        `features` is [N, C, F] and `steering` [N, C, S]. `rivals` [N, 1, F] has each pool's largest
        value of each feature, so that weak evidence counts for more where there is no better.
        """
        by_pool = self.rivals((rivals - self.mean) * (self.scale * RIVALS_SCALE))
        hidden = F.silu(self.own((features - self.mean) * self.scale) + by_pool)
        outputs = self.outputs(F.silu(self.hidden(hidden)))
        strengths = self.least + self.learnt * outputs[..., 1:].square()
        return outputs[..., 0], (strengths * steering).sum(-1)

    def scores(self, features: Array, steering: Array) -> tuple[Array, Array]:
        """The same for one pool, whose `features` have a column for each of FEATURES."""
        return score_pool(features, steering, *self._weights)

    @cached_property
    @torch.no_grad()
    def _weights(self) -> Weights:
        """Made at the first `scores`, so it must be fitted by then."""
        own, rivals = self.own.weight * self.scale, self.rivals.weight * self.scale * RIVALS_SCALE
        first = own.T, rivals.T, self.rivals.bias - (own + rivals) @ self.mean
        rest = *self.hidden.parameters(), *self.outputs.parameters(), self.least, self.learnt
        arrays = (each.detach().float().contiguous().numpy() for each in (*first, *rest))
        return Weights(self.columns, *arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], header: Mapping[str, Any]) -> Self | None:
        """Open what `stored` returned, or what format 1 did."""
        if not arrays:
            return None
        values = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return cls(header["features"], values) if "features" in header else cls(*_upgraded(values))


def _with_usual_strengths(weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """Extend a layer that gives the logit alone."""
    extra = torch.from_numpy(np.abs(USUAL - LEAST)).clamp(min=0.05)
    return {
        "outputs.weight": F.pad(weight, (0, 0, 0, len(LEAST))),
        "outputs.bias": torch.cat([bias, extra.sqrt()]),
    }


def _upgraded(old: dict[str, Tensor]) -> tuple[list[str], dict[str, Tensor]]:
    """Format 1 read six features of feedback. They are fixed at their values for listens."""
    names = [f"{group}.{name}" for group, text in FORMAT_1.items() for name in text.split()]
    fixed = torch.tensor([name.endswith(("=0", "=1")) for name in names])
    listening = (torch.tensor([name.endswith("=1") for name in names]).float() - old["mean"]) * old[
        "scale"
    ]
    by_fixed = (old["weight0"] + RIVALS_SCALE * old["rivals0"]) @ (listening * fixed)
    values = {
        "mean": old["mean"][~fixed],
        "scale": old["scale"][~fixed],
        "own.weight": old["weight0"][:, ~fixed],
        "rivals.weight": old["rivals0"][:, ~fixed],
        "rivals.bias": old["bias0"] + by_fixed,
        "hidden.weight": old["weight1"],
        "hidden.bias": old["bias1"],
    }
    kept = [name for name in names if "=" not in name]
    return kept, values | _with_usual_strengths(old["weight2"], old["bias2"])


FORMAT_1 = {
    "network": "known log_prob share_of_best prob_root cosine_to_last cosine_to_session",
    "track": "plays listeners positive_share plays_3_days plays_21_days plays_21_days_or_none "
    "days_since_first days_since_last",
    "neighbours": "next next_count ahead next_lately previous near near_lately earlier_ahead "
    "earlier_next earlier_previous recent_near all_near near_negative=0 all_near_lately "
    "near_cosine sources",
    "history": "after_last after_last_two after_last_in_context two_after_recent around "
    "around_squared preceded most_around",
    "habits": "positive negative positive_lately negative_lately positive_of_newest recency "
    "last_sign artist_lately",
    "session": "played recency plays_since was_negative=0 is_last repeats followed_last artist "
    "artist_negative=0 artist_of_last artist_of_second_last genre_1 genre_2 genre_negative=0",
    "context": "positive_share=1 familiar_share repeat_share same_artist_share usual_next "
    "usual_near last_usual_next last_positive=1 length last_track_plays profile_tracks on_repeat",
}
"""Its features in order. It did not store their names."""


def stored(ranker: Ranker | None) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the arrays and the header's entries that stand for a ranker, or for none."""
    return ({}, {}) if ranker is None else (ranker.state_dict(), {"features": ranker.features})


def save_ranker(ranker: Ranker | None, folder: Path) -> None:
    arrays, header = stored(ranker)
    save_folder(folder, arrays, **header)


def load_ranker(folder: Path) -> Ranker | None:
    return Ranker.from_arrays(*load_folder(folder))
