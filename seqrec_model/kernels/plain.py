"""The kernels in plain torch, for any device. They make the host wait, and are slower."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqrec_model.kernels.interface import Kernels, Paths, Uses, Walked


def walk(hidden: Tensor, branches: Tensor, paths: Paths) -> Walked:
    hidden = hidden.float()
    log_probs, by_hidden = hidden.new_zeros(len(hidden)), torch.zeros_like(hidden)
    nodes: list[Tensor] = []
    slopes: list[Tensor] = []
    while len(nodes) < paths.deepest and (not nodes or bool((branches >= 0).any())):
        on, signs = branches >= 0, (branches & 1) * 2 - 1
        nodes.append(branches >> 1)
        rows = nodes[-1].clamp(min=0)
        weights = paths.weight[rows]
        agreement = ((weights * hidden).sum(1) + paths.bias[rows, 0]) * signs
        log_probs += F.logsigmoid(agreement) * on
        slopes.append(torch.sigmoid(-agreement) * signs * on)
        by_hidden.addcmul_(slopes[-1][:, None], weights)
        branches = torch.where(on, paths.node_branch[rows], -1)
    return Walked(log_probs, by_hidden, torch.stack(nodes), torch.stack(slopes))


def row_sums(uses: Uses) -> tuple[Tensor, Tensor]:
    """Return the rows that are used, and their gradients."""
    rows, slots = uses.rows.unique(return_inverse=True)
    vectors = uses.vectors.float()
    sums = vectors.new_zeros(len(rows), vectors.shape[1])
    for level, scales in zip(slots, uses.scales, strict=True):
        sums.index_add_(0, level, scales[:, None] * vectors)
    padding = int(rows[0] < 0)
    return rows[padding:].long(), sums[padding:]


def first_sums(uses: Uses, count: int) -> Tensor:
    rows, sums = row_sums(uses._replace(rows=torch.where(uses.rows < count, uses.rows, -1)))
    return sums.new_zeros(count, sums.shape[1]).index_copy_(0, rows, sums)


def layer(module: nn.RNNBase, inputs: Tensor) -> Tensor:
    """The weights are cast here, since autocast would have cuDNN run in fp16, not bf16."""
    weights = {name: weight.to(inputs.dtype) for name, weight in module.named_parameters()}
    outputs: Tensor = (
        module(inputs)
        if inputs.dtype == torch.float32
        else torch.func.functional_call(module, weights, (inputs,))
    )[0]
    return outputs


PLAIN = Kernels("plain", walk, first_sums, None, layer)
