"""The network: embeddings, encoder and output over one vocabulary."""

from dataclasses import dataclass

import numpy as np
import torch

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary
from seqrec_model.network.encoder import Encoder, State
from seqrec_model.network.flat import FlatOutput
from seqrec_model.network.hierarchical import HierarchicalOutput
from seqrec_model.network.output import Output
from seqrec_model.network.repeats import NextTrack
from seqrec_model.network.rows import RowTable
from seqrec_model.runtime.arrays import Array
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

    def move(self, device: torch.device) -> None:
        self.encoder.to(device)
        for table in self.tables.values():
            table.weight, table.squares = table.weight.to(device), table.squares.to(device)

    @torch.inference_mode()
    def advance(
        self, tracks: Array, feedback: Array, state: State | None = None
    ) -> tuple[Array, State]:
        """Feed one session's plays, or its next ones; return the hidden state after the last."""
        embedded = torch.from_numpy(self.embedding.weight.numpy()[tracks])
        hidden, after = self.encoder(
            embedded[None], torch.tensor(feedback).long()[None], None, state
        )
        return hidden[0, -1].numpy(), after

    def next_track(self, hidden: Array, tracks: Array, feedback: Array) -> NextTrack:
        """`hidden` is the state after these plays."""
        return NextTrack.of(self.output, self.encoder.repeats, hidden, tracks, feedback)

    @torch.no_grad()
    def hidden_states(self, sessions: Sessions) -> Array:
        """Return the state after every play, end to end."""
        width = self.output.weight.weight.shape[1]
        states = [np.empty((0, width), np.float32)]
        for start in range(0, len(sessions), 256):
            some = sessions.take(np.arange(start, min(start + 256, len(sessions))))
            tracks, feedback, real = map(torch.from_numpy, some.padded())
            states.append(self.encoder(self.embedding.weight[tracks], feedback)[0][real].numpy())
        return np.concatenate(states)


def make_output(
    settings: ModelSettings, weight: RowTable, bias: RowTable, popularity: Array, tree: Tree | None
) -> Output:
    if tree is not None:
        return HierarchicalOutput(weight, bias, tree)
    negatives = settings.negatives if settings.output == "sampled" else None
    return FlatOutput(weight, bias, popularity, negatives)


def untrained(
    settings: ModelSettings,
    vocabulary: Vocabulary,
    popularity: Array,
    embeddings: Array,
    tree: Tree | None,
    seed: int,
) -> Network:
    """Make a network that already favours popular tracks, and those near the session's."""
    encoder = Encoder(settings, seed)
    if tree is None:
        weight, bias = embeddings.copy(), np.log(popularity).astype(np.float32)
    else:
        weight, bias = first_guess(tree.children, popularity.astype(np.float64), embeddings)
    if settings.dense_size:  # the output then reads another space than the embeddings'
        shape = len(weight), settings.dense_size
        weight = np.random.default_rng(seed).standard_normal(shape, np.float32)
    weight *= OUTPUT_SCALE
    output = make_output(settings, RowTable.of(weight), RowTable.of(bias), popularity, tree)
    return Network(settings, vocabulary, popularity, RowTable.of(embeddings), encoder, output)
