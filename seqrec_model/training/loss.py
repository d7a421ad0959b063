"""The two-part loss, of the network and of the ranker."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

CEILING = 0.02
"""About the probability that gets a track into the top twenty."""


def two_part_loss(
    log_probs: Tensor,
    kinds: Tensor,
    negative_weight: float,
    credit: float = 0.0,
    ceiling: float = CEILING,
) -> Tensor:
    """Return the summed loss of the positive targets, and that of the negative ones.

    `kinds` [2, N] marks each. A positive play costs -log p. A negative one costs
    `negative_weight * log(1 + p / ceiling)`, which keeps it from the top, plus `credit` times
    -log p: it was, after all, what came next. With no weight it is a target like any other.
    """
    negative = -log_probs
    if negative_weight:
        negative = negative_weight * F.softplus(log_probs - math.log(ceiling)) + credit * negative
    return (torch.stack([-log_probs, negative]) * kinds).sum(1)
