import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from seqrec_model.data.feedback import is_positive
from seqrec_model.network.storage import learnt
from seqrec_model.training.batches import Buffer
from seqrec_model.training.distributed import World
from seqrec_model.training.loss import two_part_loss
from seqrec_model.training.optimizer import MAX_NORM
from seqrec_model.training.step import SKIP_CREDIT
from tests.model import making
from tests.model.watching import Watching

PLAIN_SGD = replace(
    making.EXACT, optimizer="sgd", momentum=0, learning_rate=0.1, table_learning_rate=0.1
)


def one_step(net, some, settings, **options):
    return making.train(net, some, events=10_000, settings=settings, **options)


def unpadded_loss(net, some, embedding, weight, bias):
    """The mean loss, one session and one branch at a time."""
    log_probs, positive = [], []
    for place in range(len(some)):
        one = some.take(np.array([place]))
        tracks, feedback = torch.tensor(one.tracks).long(), torch.tensor(one.feedback).long()
        states = net.encoder(embedding[tracks][None], feedback[None])[0][0]
        for play, (state, target) in enumerate(zip(states, one.tracks[1:], strict=False), 1):
            logits = weight @ state + bias[:, 0]
            if net.tree is None:
                drawn = logits.softmax(0)[target]
            else:
                branches = torch.tensor(making.path(net.tree, target))
                drawn = torch.sigmoid(logits[branches >> 1] * (2 * (branches & 1) - 1)).prod()
            scale, odds = net.encoder.repeats(tracks[None, :play], feedback[None, :play])
            odds = scale[0, -1] * odds[0, -1]
            copied = odds[tracks[:play] == int(target)].sum()
            log_probs.append(((drawn + copied) / (1 + odds.sum())).log())
        positive += is_positive(one.feedback[1:]).tolist()
    kinds = torch.tensor([positive, [not kind for kind in positive]])
    return two_part_loss(
        torch.stack(log_probs), kinds, PLAIN_SGD.negative_weight, SKIP_CREDIT
    ).sum() / len(log_probs)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"cell": "gru"},
        {"cell": "rnn"},
        {"output": "genre"},
        {"output": "full"},
        {"dense_size": 5},
    ],
    ids=str,
)
def test_a_padded_step_equals_autograd_on_the_sessions_one_by_one(model):
    net, some = making.network(dropout=0, **model), making.random_sessions(9, 40)
    expected = copy.deepcopy(net)
    tables = [table.weight.requires_grad_() for table in expected.tables.values()]
    loss = unpadded_loss(expected, some, *tables)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(expected.encoder.parameters(), MAX_NORM)
    torch.optim.SGD([*tables, *expected.encoder.parameters()], 0.1).step()
    expected.encoder.hold_gates()

    losses, counts = one_step(net, some, PLAIN_SGD)
    assert counts.sum() == len(some.tracks) - len(some)
    assert losses.sum() / counts.sum() == pytest.approx(loss.item(), rel=1e-5)
    making.assert_same_weights(net, expected, 1e-5)


def test_states_do_not_depend_on_the_batch_or_on_how_plays_are_fed():
    net, rng = making.network(), np.random.default_rng(0)
    long = making.sessions([rng.integers(40, size=90)], [rng.integers(5, size=90)])
    some = type(long).concatenate([making.random_sessions(300, 40), long])
    together = net.hidden_states(some)
    for place in (0, 17, 299, 300):
        state = None
        for play in range(*some.offsets[place : place + 2]):
            embedded = net.embedding.weight.numpy()[some.tracks[play : play + 1]]
            hidden, state = net.advance(embedded, some.feedback[None, play : play + 1], state)
            np.testing.assert_allclose(hidden[0], together[play], atol=1e-5)


@pytest.mark.parametrize("optimizer", ["adagrad", "adam", "sgd"])
def test_only_touched_rows_change(optimizer):
    net = making.network(200)
    before = copy.deepcopy(learnt(net))
    settings = replace(making.EXACT, optimizer=optimizer, l2=0.01)
    one_step(net, making.sessions([[5, 6, 7, 8], [9, 5]]), settings)

    def changed(name):
        return set(np.flatnonzero((learnt(net)[name] != before[name]).any(dim=1)))

    assert changed("embedding.weight") == {5, 6, 7, 9}
    assert changed("output.weight") == {
        branch >> 1 for track in (5, 6, 7, 8) for branch in making.path(net.tree, track)
    }


def test_loss_on_the_last_step_only_has_one_target_per_session():
    some, net = making.sessions([[1, 2, 3, 4], [5, 6]]), making.network(dropout=0)
    expected = -np.log(making.chances(net, [1, 2, 3])[4] * making.chances(net, [5])[6])
    losses, counts = one_step(net, some, replace(making.EXACT, loss_steps="last"))
    assert counts.tolist() == [2, 0]
    assert losses[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_penalties_shrink_the_weights(penalty):
    free, held, some = making.network(), making.network(), making.chain(100, 40)
    making.train(free, some, 3, settings=PLAIN_SGD)
    making.train(held, some, 3, settings=replace(PLAIN_SGD, **{penalty: 0.2}))
    for name in ("embedding.weight", "output.weight", "encoder.layers.0.weight_hh_l0"):
        assert learnt(held)[name].norm() < 0.98 * learnt(free)[name].norm()


def test_momentum_equals_torchs_when_every_row_is_touched():
    net, some = making.network(4, dropout=0), making.sessions([[0, 1, 2, 3, 0]])
    expected, settings = copy.deepcopy(net), replace(PLAIN_SGD, momentum=0.9)
    tables = [table.weight.requires_grad_() for table in expected.tables.values()]
    reference = torch.optim.SGD([*tables, *expected.encoder.parameters()], 0.1, momentum=0.9)
    for _ in range(3):
        reference.zero_grad()
        unpadded_loss(expected, some, *tables).backward()
        torch.nn.utils.clip_grad_norm_(expected.encoder.parameters(), MAX_NORM)
        reference.step()
        expected.encoder.hold_gates()
    making.train(net, some, 3, settings=settings)
    making.assert_same_weights(net, expected, 1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"hidden_size": 7, "layers": 3}, {"cell": "gru"}], ids=str
)
def test_advancing_under_two_readings_equals_the_encoder(settings):
    net, rng = making.network(**settings), np.random.default_rng(0)
    making.train(
        net, making.random_sessions(100, 40), settings=replace(making.EXACT, learning_rate=0.05)
    )
    embedded, feedback = (
        net.embedding.weight[rng.integers(40, size=80)],
        rng.integers(5, size=(2, 80)),
    )
    feedback[1, :6] = feedback[0, :6]
    expected, state = (
        net.encoder(embedded.expand(2, -1, -1), torch.tensor(feedback))[0].detach(),
        None,
    )
    for plays in (slice(0, 3), slice(3, 10), slice(10, 11), slice(11, 80)):
        hidden, state = net.advance(
            embedded[plays].numpy(), feedback[:, plays].astype(np.uint8), state
        )
        np.testing.assert_allclose(hidden, expected[:, plays.stop - 1], atol=1e-4)


def test_the_sampled_output_estimates_the_full_ones_loss():
    losses = [
        one_step(
            making.network(3000, output=output, negatives=800),
            making.random_sessions(40, 3000),
            making.EXACT,
        )
        for output in ("sampled", "full")
    ]
    torch.testing.assert_close(*losses, rtol=0.05, atol=0)


@pytest.mark.parametrize("gpus", [1, 8, 64])
def test_16_bit_gradients_stay_accurate_however_many_targets_a_step_has(gpus):
    """The other ranks' 32,768 targets each are counted, but bring no gradient."""

    class Crowded(World):
        def all_reduce(self, parts):
            parts[0][1, 0] += 32_768 * gpus
            yield from ()
            return parts

    def first_layer(precision):
        steps, rng = (
            making.stepper(
                making.network(hidden_size=32),
                replace(making.EXACT, precision=precision),
                Crowded(),
            ),
            np.random.default_rng(0),
        )
        [batch] = steps.load(
            Buffer.gathered([making.random_sessions(60, 40)], steps.world), 1000, rng
        )
        with Watching() as seen:
            steps.learn(batch, rng)
        return steps.optimizer.state["layers.moment0"][: 4 * 32 * 40], seen.types

    (rough, types), (exact, _) = first_layer("bf16"), first_layer("fp32")
    assert torch.bfloat16 in types
    assert torch.float16 not in types
    assert 0 < (rough - exact).norm() / exact.norm() < 0.02
