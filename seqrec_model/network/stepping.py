"""The default encoder for one session, as a CPU kernel.

For a few plays of one session, torch spends several times longer preparing than computing.
`Encoder.forward` defines the result, and the tests hold this to it.

Shapes: B readings of the session's feedback, T plays, D hidden size, L layers, K fading averages.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqrec_model.network.encoder import FADES, GAIN_PACE, REACH, Encoder
from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.runtime.maths import add_products, tanh


class LstmState(NamedTuple):
    memory: Array
    """[L, 2, B, D] Each layer's output and cell."""
    embedded: Array
    """[at most REACH, D]"""
    feedback: Array
    """[B, at most REACH]"""


@dataclass(frozen=True, eq=False)
class LstmStepper:
    """Its arrays are views of the encoder's own weights."""

    layers: list[tuple[Array, ...]]
    gains: Array

    @classmethod
    def of(cls, encoder: Encoder) -> Self | None:
        """Return None for an encoder of another form."""
        settings = encoder.settings
        if (
            settings.cell != "lstm"
            or settings.dense_size
            or not settings.feedback_gates
            or encoder.gains is None
        ):
            return None
        layers = [tuple(p.detach().numpy() for p in layer.parameters()) for layer in encoder.layers]
        return cls(layers, encoder.gains.detach().numpy())

    def advance(
        self, embedded: Array, feedback: Array, state: LstmState | None
    ) -> tuple[Array, LstmState]:
        """Return [B, D] after the last play."""
        shape = len(self.layers), 2, len(feedback), embedded.shape[1]
        memory = np.zeros(shape, np.float32) if state is None else state.memory.copy()
        hidden = embedded[None]
        for weights, own in zip(self.layers, memory, strict=True):
            hidden = _layer(hidden, feedback, own, *weights)
        if state is not None:
            embedded = np.concatenate([state.embedded, embedded])
            feedback = np.concatenate([state.feedback, feedback], axis=1)
        after = LstmState(memory, embedded[-REACH:], np.ascontiguousarray(feedback[:, -REACH:]))
        return _with_shortcut(memory[-1, 0], after.embedded, after.feedback, self.gains), after


@compiled
def _layer(
    inputs: Array,
    feedback: Array,
    memory: Array,
    by_input: Array,
    by_state: Array,
    bias: Array,
    second_bias: Array,
) -> Array:
    """`inputs` is [B, T, D], or [1, T, D] if the same for all. `memory` is moved on in place."""
    (readings, plays), width, half = feedback.shape, inputs.shape[2], np.float32(0.5)
    outputs = np.empty((readings, plays, width), np.float32)
    gates = np.empty((plays, 4 * width), np.float32)
    cells, start = np.empty((plays, width), np.float32), memory[:, 0].copy()
    for reading in range(readings):
        own, shared = inputs[min(reading, len(inputs) - 1)], 0
        state, cell = memory[0, reading], memory[1, reading]
        if reading and (memory[:, reading] == start).all():  # as the first, until they differ
            while shared < plays and feedback[reading, shared] == feedback[0, shared]:
                shared += 1
        if shared:
            outputs[reading, :shared] = outputs[0, :shared]
            state[:], cell[:] = outputs[0, shared - 1], cells[shared - 1]
        for play in range(shared, plays):
            total = gates[play]
            for row in range(4 * width):
                total[row] = (
                    bias[row] + second_bias[row] + by_input[row, width + feedback[reading, play]]
                )
            add_products(by_input, own[play], total)
        for play in range(shared, plays):
            total = gates[play]
            add_products(by_state, state, total)
            lets_in, keeps = total[:width], total[width : 2 * width]
            news, lets_out = total[2 * width : 3 * width], total[3 * width :]
            for unit in range(width):
                kept = (half + half * tanh(half * keeps[unit])) * cell[unit]
                cell[unit] = kept + (half + half * tanh(half * lets_in[unit])) * tanh(news[unit])
                state[unit] = (half + half * tanh(half * lets_out[unit])) * tanh(cell[unit])
            for unit in range(width):
                outputs[reading, play, unit] = state[unit]
                if not reading:
                    cells[play, unit] = cell[unit]
    return outputs


@compiled
def _with_shortcut(hidden: Array, embedded: Array, feedback: Array, gains: Array) -> Array:
    states, ages = hidden.copy(), np.arange(len(embedded) - 1, -1, -1)
    mix = np.zeros(feedback.shape, np.float32)
    for average, fade in enumerate(FADES):
        weights = fade**ages
        weights *= GAIN_PACE / weights.sum()
        for reading in range(len(states)):
            for play in range(len(embedded)):
                mix[reading, play] += weights[play] * gains[feedback[reading, play], average]
    for reading in range(len(states)):
        for play in range(len(embedded)):
            for unit in range(states.shape[1]):
                states[reading, unit] += mix[reading, play] * embedded[play, unit]
    return states
