"""The recurrent layers: a session's embedded plays in, a hidden state per play out.

Feedback enters each layer as extra input columns, so it reaches every gate while the layer stays
one fused kernel. The columns' weights are held to signs that give the gates their meaning.

Shapes: B sessions, T plays, D hidden size, L layers, K fading averages.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqrec_model.data.feedback import Feedback
from seqrec_model.network.repeats import RepeatHead
from seqrec_model.settings import ModelSettings

CELLS: dict[str, Any] = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}
COLUMNS = 8
"""One per kind of feedback, padded to a width that bf16 kernels take."""
POSITIVE, NEGATIVE = slice(0, Feedback.SKIP), slice(Feedback.SKIP, len(Feedback))
GATE_SIGNS = {"lstm": {0: 1.0, 1: -1.0}, "gru": {1: -1.0}, "rnn": {}}
"""By a gate's place in torch's weights: +1 if it lets the play in, -1 if it keeps the past."""
GATE_MARGIN = 0.5
FADES = (0.0, 0.6, 0.95)
GAIN_PACE = 5.0
"""The averages' gains are stored smaller by this factor, so that Adam moves them faster."""
REACH = 64
"""Plays that the fading averages look back over."""


class State(NamedTuple):
    """All that is needed to go on from the last play."""

    layers: list[Any]
    embedded: Tensor
    """[B, at most REACH, D]"""
    feedback: Tensor


class Encoder(nn.Module):
    fades: Tensor

    def __init__(self, settings: ModelSettings, seed: int) -> None:
        super().__init__()
        self.settings, width = settings, settings.hidden_size
        inputs = width + COLUMNS * settings.feedback_gates
        cell = CELLS[settings.cell]
        self.layers = nn.ModuleList(cell(inputs, width) for _ in range(settings.layers))
        self.dense = nn.Linear(width, settings.dense_size) if settings.dense_size else None
        generator, bound = torch.Generator().manual_seed(seed), width**-0.5
        for parameter in self.parameters():  # torch's usual start, but not from its global seed
            nn.init.uniform_(parameter, -bound, bound, generator)
        gains = torch.full((len(Feedback), len(FADES)), 0.5)
        gains[NEGATIVE] = 0.25
        self.gains = nn.Parameter(gains / GAIN_PACE) if settings.shortcut else None
        self.register_buffer("fades", torch.tensor(FADES)[:, None, None], persistent=False)
        head = RepeatHead(with_feedback=settings.feedback_gates)
        self.repeats = head if settings.repeat_head else None
        self.hold_gates(margin=1.0)

    def forward(
        self, embedded: Tensor, feedback: Tensor, state: State | None = None
    ) -> tuple[Tensor, State]:
        """Return a state per play [B, T, D]. None depends on later plays, so padding goes last."""
        before, after = iter(state.layers if state else ()), []

        def run(layer: nn.RNNBase, inputs: Tensor) -> Tensor:
            outputs, layer_state = layer(inputs, next(before, None))
            after.append(layer_state)
            return cast(Tensor, outputs)

        plays = embedded.shape[1]
        if state:
            embedded = torch.cat([state.embedded, embedded], dim=1)
            feedback = torch.cat([state.feedback, feedback], dim=1)
        hidden = self.encode(embedded, feedback, run, last=plays)
        return hidden, State(after, embedded[:, -REACH:], feedback[:, -REACH:])

    def encode(
        self,
        embedded: Tensor,
        feedback: Tensor,
        run: Callable[[nn.RNNBase, Tensor], Tensor],
        masks: Tensor | None = None,
        last: int = 0,
    ) -> Tensor:
        """Return the states of all plays, or of the `last` few, in the precision of `embedded`.

        `run` runs a layer. `masks` [L, B, D] is the dropout, the same at each play of a session.
        """
        if not self.settings.feedback_gates:
            feedback = torch.zeros_like(feedback)
        dtype = embedded.dtype
        kinds = (feedback[..., None] == torch.arange(COLUMNS, device=feedback.device)).to(dtype)
        hidden, columns = (part[:, -last:].transpose(0, 1) for part in (embedded, kinds))
        for depth, layer in enumerate(self.layers):  # plays first, or each layer would copy
            if self.settings.feedback_gates:
                hidden = torch.cat([hidden, columns], dim=2)
            hidden = run(cast(nn.RNNBase, layer), hidden)
            if masks is not None:
                hidden = hidden * masks[depth]
        hidden = hidden.transpose(0, 1)
        if self.gains is not None:
            gains = kinds[..., : len(Feedback)] @ (self.gains * GAIN_PACE).to(dtype)
            fades = self._fades(embedded.shape[1], hidden.shape[1]).to(dtype)
            mix = (gains.transpose(1, 2)[:, :, None, :] * fades).sum(1)
            hidden = torch.baddbmm(hidden, mix, embedded)
        if self.dense is not None:
            hidden = F.relu(
                F.linear(hidden, self.dense.weight.to(dtype), self.dense.bias.to(dtype))
            )
        return hidden

    def _fades(self, plays: int, last: int) -> Tensor:
        """Return [K, last, plays]: the weight of each play in each average, at the last plays."""
        places = torch.arange(plays, device=self.fades.device)
        ages = places[-last:, None] - places
        weights = self.fades ** ages.clamp(0, REACH) * ((ages >= 0) & (ages < REACH))
        return weights / weights.sum(2, keepdim=True)

    @torch.no_grad()
    def hold_gates(self, margin: float = GATE_MARGIN) -> None:
        """Make positive plays open the input gate, and negative ones close it and keep the past."""
        if not self.settings.feedback_gates:
            return
        width = self.settings.hidden_size
        for layer in self.layers:
            weight: Any = layer.weight_ih_l0
            for gate, sign in GATE_SIGNS[self.settings.cell].items():
                columns = weight[gate * width : (gate + 1) * width, width:]
                raised, lowered = (POSITIVE, NEGATIVE) if sign > 0 else (NEGATIVE, POSITIVE)
                columns[:, raised].clamp_(min=margin if raised is NEGATIVE else 0.0)
                columns[:, lowered].clamp_(max=-margin if lowered is NEGATIVE else 0.0)
