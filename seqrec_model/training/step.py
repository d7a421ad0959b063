"""One training step: indices built on the CPU, then loss, gradients, exchange and update.

Shapes: B sessions of this process, T plays, N targets, L layers, D hidden size.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.arrays import Array
from seqrec_model.feedback import is_positive
from seqrec_model.loss import two_part_loss
from seqrec_model.network import Network
from seqrec_model.repeats import mixture
from seqrec_model.rows import RowUses, weighted_sums
from seqrec_model.sessions import Sessions
from seqrec_model.settings import FitSettings
from seqrec_model.training.optimizer import Optimizer
from seqrec_model.training.team import Team, precision

SKIP_CREDIT = 0.3
"""How much a skipped track still counts as something that this listener might be playing."""


class Batch(NamedTuple):
    tracks: Tensor
    """[B, T] Inputs: every play but a session's last."""
    following: Tensor
    """[B, T] The play after each."""
    feedback: Tensor
    masks: Tensor | None
    """[L, B, 1, D]"""
    inputs: RowUses
    places: Tensor
    """[N] Where in the flattened inputs each target's state is."""
    kinds: Tensor
    """[2, N] Whether each target is positive, and whether negative."""
    plan: Any
    targets: int
    """Of all processes together."""


def prepare(
    network: Network,
    sessions: Sessions,
    settings: FitSettings,
    team: Team,
    rng: np.random.Generator,
) -> Batch:
    """Build this process's share of a batch. Every process must pass the same `rng`."""
    tracks, feedback, real = sessions.padded()
    inputs, is_target = tracks[:, :-1], real[:, 1:].copy()
    if settings.loss_steps == "last":
        is_target[:, :-1] &= ~real[:, 2:]
    idle = team.rank >= len(sessions)  # it still takes the step: on a session that it discounts
    mine = slice(0, 1) if idle else slice(team.rank, None, team.size)
    positive = is_positive(feedback[mine, 1:][is_target[mine]])
    shared, model = team.size > 1, network.settings

    masks = None
    if model.dropout:
        draws = rng.random((model.layers, len(sessions), 1, model.hidden_size), np.float32)
        masks = _tensor((draws[:, mine] >= model.dropout) / np.float32(1 - model.dropout))
    # Padding repeats a session's first track, so that it touches no other row.
    inputs = np.where(real[:, 1:], inputs, inputs[:, :1])
    batch = Batch(
        _tensor(inputs[mine]),
        _tensor(tracks[mine, 1:]),
        _tensor(feedback[mine, :-1]),
        masks,
        RowUses.of(inputs[mine].ravel(), inputs.ravel() if shared else None),
        _tensor(np.flatnonzero(is_target[mine])),
        _tensor(np.stack([positive, ~positive]).astype(np.float32) * (not idle)),
        network.output.plan(
            tracks[mine, 1:][is_target[mine]], tracks[:, 1:][is_target] if shared else None, rng
        ),
        int(is_target.sum()),
    )
    moved: Batch = batch if team.device.type == "cpu" else _send(batch, team.device)
    return moved


def take_step(
    network: Network, optimizer: Optimizer, batch: Batch, settings: FitSettings, team: Team
) -> Tensor:
    """Learn from a batch. Return [2, 2]: the two summed losses and their counts of targets."""
    embedded = F.embedding(batch.tracks, network.embedding.weight).requires_grad_()
    bf16 = precision(settings, team.device) == "bf16"
    with torch.autocast(team.device.type, torch.bfloat16, enabled=bf16):
        inputs = embedded.bfloat16() if bf16 else embedded
        states, _ = network.encoder(inputs, batch.feedback, batch.masks)
    hidden = states.flatten(0, 1).index_select(0, batch.places).float()

    drawn, backward = network.output.score(hidden.detach(), batch.plan)
    log_probs, head = drawn.requires_grad_(), network.encoder.repeats
    if head is not None:
        odds = head(batch.tracks, batch.feedback)
        log_probs = mixture(drawn, odds, batch.tracks, batch.following, batch.places)
    losses = two_part_loss(log_probs, batch.kinds, settings.negative_weight, SKIP_CREDIT)
    loss = losses.sum() / batch.targets
    output = backward(torch.autograd.grad(loss, drawn, retain_graph=True)[0])
    by_input, *by_layer = torch.autograd.grad(
        [hidden, loss], [embedded, *optimizer.parameters], [output.hidden, torch.ones_like(loss)]
    )
    totals, layers, *tables = team.add_up(
        [
            torch.stack([losses.detach(), batch.kinds.sum(1)]),
            torch.cat([gradient.reshape(-1) for gradient in by_layer]),
            weighted_sums(by_input.flatten(0, 1), batch.inputs.order, batch.inputs.offsets),
            output.weight,
            output.bias,
        ]
    )
    optimizer.update(
        layers, [batch.inputs.touched, output.rows, output.rows], tables, batch.targets
    )
    return totals


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array))


def _send(value: Any, device: torch.device) -> Any:
    """Copy nested tensors to a GPU without making the host wait."""
    if isinstance(value, Tensor):
        return value.pin_memory().to(device, non_blocking=True)
    if isinstance(value, tuple):
        return type(value)(*(_send(part, device) for part in value))
    return value
