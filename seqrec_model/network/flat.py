"""A flat softmax, to compare the tree with. It answers by scoring the whole catalogue."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqrec_model.network.output import Output
from seqrec_model.runtime.arrays import Array


@dataclass(eq=False)
class FlatOutput(Output):
    def top(self, hidden: Array, k: int) -> tuple[Array, Array]:
        best = self._all_log_probs(hidden).topk(min(k, len(self.bias.weight)))
        return best.indices.int().numpy(), best.values.double().numpy()

    def log_probs(self, hidden: Array, tracks: Array) -> Array:
        return self._all_log_probs(hidden).numpy()[tracks].astype(np.float64)

    def _all_log_probs(self, hidden: Array) -> Tensor:
        state = torch.from_numpy(hidden)
        return torch.addmv(self.bias.weight.view(-1), self.weight.weight, state).log_softmax(0)
