"""The network: embeddings, encoder and output over one vocabulary."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.network.encoder import Encoder
from seqrec_model.network.flat import FlatOutput
from seqrec_model.network.hierarchical import HierarchicalOutput
from seqrec_model.network.output import Output
from seqrec_model.network.repeats import NextTrack
from seqrec_model.network.rows import RowTable
from seqrec_model.network.stepping import LstmStepper
from seqrec_model.runtime.arrays import Array, spans
from seqrec_model.settings import ModelSettings
from seqrec_model.tree.structure import Tree, first_guess

EMBEDDING_NORM = 3.0
OUTPUT_SCALE = 1.2
"""An output row starts as this multiple of the embeddings that it stands for."""


@dataclass(eq=False)
class Network:
    settings: ModelSettings
    vocabulary: Vocabulary
    popularity: Array
    embedding: RowTable
    encoder: Encoder
    output: Output

    @property
    def tree(self) -> Tree | None:
        return self.output.tree if isinstance(self.output, HierarchicalOutput) else None

    @property
    def tables(self) -> dict[str, RowTable]:
        return {"embedding": self.embedding, "output": self.output.weight, "bias": self.output.bias}

    def without_rows(self) -> "Network":
        """Return the same network with empty tables."""
        embedding, *output = (table.emptied() for table in self.tables.values())
        return replace(
            self, embedding=embedding, output=make_output(output[0], output[1], self.tree)
        )

    def move(self, device: torch.device) -> None:
        self.encoder.to(device)
        vars(self).pop("_stepper", None)
        for table in self.tables.values():
            table.weight, table.squares = table.weight.to(device), table.squares.to(device)

    @cached_property
    def _stepper(self) -> LstmStepper | None:
        return LstmStepper.of(self.encoder)

    def advance(self, embedded: Array, feedback: Array, state: Any = None) -> tuple[Array, Any]:
        """Feed one session's plays [T, D], or its next ones, under B readings of their feedback.

        `feedback` is [B, T]. Return the hidden states [B, D] after the last play, and the `state`
        to go on from.
        """
        if self._stepper is not None:
            return self._stepper.advance(embedded, feedback, state)
        with torch.inference_mode():
            inputs = torch.from_numpy(embedded).expand(len(feedback), -1, -1)
            hidden, after = self.encoder(inputs, torch.tensor(feedback).long(), state)
        return hidden[:, -1].numpy(), after

    def next_track(self, hidden: Array, tracks: Array, feedback: Array) -> NextTrack:
        """`hidden` is the state after these plays."""
        return NextTrack.of(self.output, self.encoder.repeats, hidden, tracks, feedback)

    @torch.no_grad()
    def hidden_states(self, sessions: Sessions, embeddings: Array | None = None) -> Array:
        """Return the state after every play, end to end.

        The sessions' tracks index `embeddings`, by default the network's own.
        """
        table = self.embedding.weight if embeddings is None else torch.from_numpy(embeddings)
        states = np.empty((len(sessions.tracks), self.output.weight.weight.shape[1]), np.float32)
        order = np.argsort(sessions.lengths, kind="stable")  # so that there is little padding
        for chosen in np.split(order, range(64, len(order), 64)):
            some = sessions.take(chosen)
            tracks, feedback, real = map(torch.from_numpy, some.padded())
            if len(some.tracks):
                hidden = self.encoder(table[tracks], feedback)[0][real]
                states[spans(sessions.offsets[chosen], some.lengths)] = hidden.numpy()
        return states


def make_output(weight: RowTable, bias: RowTable, tree: Tree | None) -> Output:
    return FlatOutput(weight, bias) if tree is None else HierarchicalOutput(weight, bias, tree)


def first_output(
    settings: ModelSettings, children: Array | None, popularity: Array, embeddings: Array, seed: int
) -> tuple[Array, Array]:
    """Return weights and biases that favour popular tracks, and those near the session's."""
    if children is None:
        weight, bias = embeddings.copy(), np.log(popularity).astype(np.float32)
    else:
        weight, bias = first_guess(children, popularity.astype(np.float64), embeddings)
    if settings.dense_size:  # the output then reads another space than the embeddings'
        shape = len(weight), settings.dense_size
        weight = np.random.default_rng(seed).standard_normal(shape, np.float32)
    weight *= OUTPUT_SCALE
    return weight, bias[:, None]
