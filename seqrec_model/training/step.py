"""One training step: indices built on the CPU, then loss, gradients, exchange and update.

Shapes: B sessions of this process, T plays, N targets, L layers, D hidden size.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqrec_model.data.feedback import is_positive
from seqrec_model.data.sessions import Sessions
from seqrec_model.network.network import Network
from seqrec_model.network.repeats import mixture
from seqrec_model.network.rows import Part, RowUses
from seqrec_model.runtime.arrays import Array
from seqrec_model.settings import FitSettings
from seqrec_model.training.distributed import World, lay_out, precision
from seqrec_model.training.loss import two_part_loss
from seqrec_model.training.optimizer import Optimizer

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
    """Of all processes together."""
    first_input: int
    places: Tensor
    """[N] Where in the flattened inputs each target's state is."""
    kinds: Tensor
    """[2, N] Whether each target is positive, and whether negative."""
    plan: Any
    targets: int
    """Of all processes together."""
    idle: bool
    """With fewer sessions than processes, this one takes the step on another's, for nothing."""


def prepare(
    network: Network,
    sessions: Sessions,
    settings: FitSettings,
    world: World,
    rng: np.random.Generator,
) -> Batch:
    """Build this process's share of a batch. Every process must pass the same `rng`."""
    tracks, feedback, real = sessions.padded()
    inputs, is_target = tracks[:, :-1], real[:, 1:].copy()
    if settings.loss_steps == "last":
        is_target[:, :-1] &= ~real[:, 2:]
    first, end = (len(sessions) * rank // world.size for rank in (world.rank, world.rank + 1))
    mine, model = slice(first, max(end, first + 1)), network.settings
    positive = is_positive(feedback[mine, 1:][is_target[mine]])
    earlier = int(is_target[:first].sum())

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
        RowUses.of(inputs.ravel()),
        first * inputs.shape[1],
        _tensor(np.flatnonzero(is_target[mine])),
        _tensor(np.stack([positive, ~positive]).astype(np.float32)),
        network.output.plan(tracks[:, 1:][is_target], slice(earlier, earlier + len(positive)), rng),
        int(is_target.sum()),
        first == end,
    )
    moved: Batch = batch if world.device.type == "cpu" else _send(batch, world.device)
    return moved


def take_step(
    network: Network, optimizer: Optimizer, batch: Batch, settings: FitSettings, world: World
) -> Tensor:
    """Learn from a batch. Return [2, 2]: the two summed losses and their counts of targets."""
    embedded = F.embedding(batch.tracks, network.embedding.weight).requires_grad_()
    bf16 = precision(settings, world.device) == "bf16"
    with torch.autocast(world.device.type, torch.bfloat16, enabled=bf16):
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
    by_hidden, parts = backward(torch.autograd.grad(loss, drawn, retain_graph=True)[0])
    by_input, *by_layer = torch.autograd.grad(
        [hidden, loss], [embedded, *optimizer.parameters], [by_hidden, torch.ones_like(loss)]
    )
    small = [
        Part(torch.stack([losses.detach(), batch.kinds.sum(1)])),
        Part(torch.cat([gradient.reshape(-1) for gradient in by_layer])),
    ]
    parts = [Part(by_input.flatten(0, 1), batch.first_input, len(batch.inputs.order)), *parts]
    rows = [batch.inputs.touched, *[network.output.touched(batch.plan)] * 2]
    widths = (table.weight.shape[1] for table in network.tables.values())
    as_rows = sum(len(touched) * width for touched, width in zip(rows, widths, strict=True))
    # The rows' gradients can be made before the exchange or after it, whichever sends less.
    if world.size > 1 and as_rows < sum(part.shape.numel() for part in parts):
        mine = _by_row(network, batch, *lay_out(parts)[1])
        totals, layers, *tables = world.all_reduce([*small, *map(Part, mine)], idle=batch.idle)
    else:
        totals, layers, *wholes = world.all_reduce([*small, *parts], idle=batch.idle)
        tables = _by_row(network, batch, *wholes)
    optimizer.update(layers, rows, tables, batch.targets)
    return totals


def _by_row(network: Network, batch: Batch, by_input: Tensor, *for_output: Tensor) -> list[Tensor]:
    by_embedding = batch.inputs.sums(by_input, batch.inputs.order)
    return [by_embedding, *network.output.gradients(batch.plan, *for_output)]


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array))


def _send(value: Any, device: torch.device) -> Any:
    """Copy nested tensors to a GPU without making the host wait."""
    if isinstance(value, Tensor):
        return value.pin_memory().to(device, non_blocking=True)
    if isinstance(value, tuple):
        return type(value)(*(_send(part, device) for part in value))
    return value
