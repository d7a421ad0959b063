"""The introductory form of the method: six sessions, and the smallest network that learns them."""

import numpy as np

from seqrec_model.data.sessions import Sessions
from seqrec_model.data.vocabulary import Vocabulary, keys_of
from seqrec_model.kernels.plain import PLAIN
from seqrec_model.network.start import starting_network
from seqrec_model.runtime.arrays import offsets_of
from seqrec_model.settings import FitSettings, ModelSettings
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World
from seqrec_model.training.shard import Shard
from seqrec_model.training.step import Stepper

NEXT = {"1263": "4", "1243": "5", "234": "5", "13456": "2", "2435": "1", "53": "4"}
"""A digit is a track's id."""

MODEL = ModelSettings(
    cell="rnn",
    layers=2,
    hidden_size=8,
    dense_size=8,
    output="full",
    dropout=0,
    shortcut=False,
    repeat_head=False,
    feedback_gates=False,
)
FITTING = FitSettings(
    optimizer="adam",
    learning_rate=0.01,
    table_learning_rate=0.01,
    loss_steps="last",
    precision="fp32",
)


def main() -> None:
    ids = sorted(set("".join(NEXT)), key=lambda track: keys_of([track])[0])
    vocabulary = Vocabulary(keys_of(ids))
    played = [vocabulary.index(keys_of(session + track)) for session, track in NEXT.items()]
    tracks = np.concatenate(played)
    offsets = offsets_of(np.array([len(session) for session in played]))
    sessions = Sessions(offsets, tracks, np.zeros(len(tracks), np.uint8))

    network = starting_network(MODEL, vocabulary, popularity=np.bincount(tracks))
    stepper, rng = Stepper(Shard.of(network, World()), FITTING, PLAIN), np.random.default_rng(0)
    [batch] = stepper.load(Buffer.gathered([sessions], World()), targets=100, rng=rng)
    for _ in range(300):
        stepper.learn(batch, rng)

    for session, state in zip(NEXT, network.hidden_states(sessions)[offsets[1:] - 2], strict=True):
        best, _ = network.output.top(state, 1)
        print(session, "->", ids[best[0]])


if __name__ == "__main__":
    main()
