from dataclasses import replace

import numpy as np
import pytest
import torch

from seqrec_model.data.feedback import NO_DURATION, Feedback, Flag, classify
from tests.model import making

LISTEN, LIKE, DOWNLOAD, SKIP, DELETE = Feedback


def accuracy(net, some):
    states = net.hidden_states(some)
    plays = np.setdiff1d(np.arange(len(states)), some.offsets)
    starts, hits = np.repeat(some.offsets[:-1], some.lengths), []
    for play in plays:
        before = slice(starts[play], play)
        coming = net.next_track(states[play - 1], some.tracks[before], some.feedback[before])
        hits.append(coming.top(1)[0][0] == some.tracks[play])
    return np.mean(hits)


@pytest.mark.parametrize(
    ("model", "fitting"),
    [
        *(({"output": output}, {}) for output in making.OUTPUTS),
        ({"tree_order": "plain"}, {}),
        ({"cell": "gru"}, {}),
        ({"cell": "rnn", "layers": 1}, {}),
        ({"shortcut": False, "feedback_gates": False, "dropout": 0}, {"learning_rate": 0.01}),
        ({}, {"precision": "bf16"}),
        ({}, {"optimizer": "sgd", "learning_rate": 0.1, "table_learning_rate": 0.5}),
        ({}, {"optimizer": "adam"}),
    ],
    ids=str,
)
def test_learns_a_markov_chain(model, fitting):
    net = making.network(40, hidden_size=32, **model)
    making.train(net, making.chain(800, 40), 6, settings=replace(making.EXACT, **fitting))
    assert accuracy(net, making.chain(100, 40, seed=1)) > 0.8  # 0.9 is the most possible


def test_does_not_learn_noise():
    net = making.network(40, hidden_size=32)
    making.train(net, making.random_sessions(800, 40), 6)
    assert accuracy(net, making.random_sessions(300, 40, seed=1)) < 2 / 40


@pytest.mark.parametrize(
    ("ms", "flags", "expected"),
    [
        (29_999, 0, SKIP),
        (30_000, 0, LISTEN),
        (NO_DURATION, 0, LISTEN),
        (0, 0, SKIP),
        (200_000, Flag.skipped, SKIP),
        (1000, Flag.skipped | Flag.liked, LIKE),
        (1000, Flag.skipped | Flag.downloaded, DOWNLOAD),
        (200_000, Flag.liked | Flag.deleted, DELETE),
    ],
)
def test_feedback_precedence(ms, flags, expected):
    assert classify(np.array([ms]), np.array([flags], np.uint8), 30) == [expected]


STYLES = np.arange(60).reshape(3, 20)


@pytest.fixture(scope="module")
def tasteful():
    """Trained on listeners who like one style and skip the other two."""
    rng, tracks, feedback = np.random.default_rng(0), [], []
    for liked in rng.integers(3, size=1500):
        styles = np.where(rng.random(12) < 0.5, liked, rng.integers(3, size=12))
        tracks.append(STYLES[styles, rng.integers(20, size=12)])
        feedback.append(
            np.where(
                styles == liked,
                rng.choice([LISTEN, LIKE, DOWNLOAD], 12),
                rng.choice([SKIP, DELETE], 12),
            )
        )
    net = making.network(60, hidden_size=32)
    making.train(net, making.sessions(tracks, feedback), 12)
    return net


def share(net, style, tracks, feedback):
    return making.chances(net, tracks, feedback)[STYLES[style]].sum()


@pytest.mark.parametrize("style", range(3))
def test_listens_draw_recommendations_to_a_style_and_skips_drive_them_off(tasteful, style):
    tracks = list(STYLES[style, :3])
    assert share(tasteful, style, tracks, [LISTEN] * 3) > 0.7
    assert share(tasteful, style, tracks, [SKIP] * 3) < 0.2


def test_a_liked_style_survives_a_run_of_skips(tasteful):
    others = list(STYLES[1, :8])
    liked, skipped, unheard = (
        share(tasteful, s, [0, *others], [LIKE] + [SKIP] * 8) for s in range(3)
    )
    assert liked > unheard + 0.05 > skipped + 0.1
    assert share(tasteful, 0, [0, *others], [LIKE] + [LISTEN] * 8) < 0.2


def gates(layer, inputs, hidden, kind):
    """Return torch's input and forget gates for one step."""
    columns = torch.eye(8)[kind].expand(len(inputs), 8)
    total = torch.cat([inputs, columns], 1) @ layer.weight_ih_l0.T + hidden @ layer.weight_hh_l0.T
    return (total + layer.bias_ih_l0 + layer.bias_hh_l0).sigmoid().chunk(4, dim=1)[:2]


@pytest.mark.parametrize("positive", [LISTEN, LIKE, DOWNLOAD])
@pytest.mark.parametrize("negative", [SKIP, DELETE])
def test_positive_plays_open_the_input_gate_wider_whatever_was_learnt(positive, negative):
    net = making.network()
    making.train(
        net, making.random_sessions(200, 40), 4, settings=replace(making.EXACT, learning_rate=0.2)
    )
    inputs, hidden = torch.randn(2, 50, 16, generator=torch.manual_seed(0)) * 0.1
    for layer in net.encoder.layers:
        assert isinstance(layer, torch.nn.LSTM)  # the fused kernel
        (lets_in, keeps), (lets_in_less, keeps_more) = (
            gates(layer, inputs, hidden, kind) for kind in (positive, negative)
        )
        assert (lets_in > lets_in_less).all()
        assert (keeps_more > keeps).all()


def test_the_negative_loss_keeps_an_always_skipped_track_from_the_top():
    """After track 0 comes track 1, skipped, four times as often as track 2, listened to."""
    some = making.sessions(
        [[0, 1]] * 160 + [[0, 2]] * 40, [[LISTEN, SKIP]] * 160 + [[LISTEN, LISTEN]] * 40
    )
    best = []
    for weight in (0.0, making.EXACT.negative_weight):
        net = making.network(dropout=0)
        making.train(net, some, 60, settings=replace(making.EXACT, negative_weight=weight))
        best.append(making.chances(net, [0]).argmax())
    assert best == [1, 2]
