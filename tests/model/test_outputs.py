import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrec_model.network.rows import LONGEST_SUM, RowUses
from tests.model import making

CASES = given(st.integers(2, 3000), st.integers(0, 99), st.sampled_from([0.0, 0.3, 5.0]))


def hidden(seed, scale, *shape):
    return np.random.default_rng(seed).standard_normal((*shape, 16), np.float32) * np.float32(scale)


@pytest.mark.parametrize("output", making.OUTPUTS)
@settings(max_examples=15)
@CASES
def test_probabilities_sum_to_one_and_top_k_equals_brute_force(output, tracks, seed, scale):
    scorer, state = making.network(tracks, seed, output=output).output, hidden(seed, scale)
    everything = scorer.log_probs(state, np.arange(tracks))
    assert np.exp(everything).sum() == pytest.approx(1, abs=1e-4)
    for k in (1, 20, tracks + 5):
        best, log_probs = scorer.top(state, k)
        assert len(set(best)) == min(k, tracks)
        np.testing.assert_allclose(log_probs, np.sort(everything)[::-1][:k], atol=1e-4)
        np.testing.assert_allclose(log_probs, everything[best], atol=1e-4)


def by_autograd(net, states, targets, plan, weight, bias):
    """The same log probabilities, written plainly."""
    if net.tree is None:
        logits = states @ weight[plan.tracks].T + bias[plan.tracks, 0] - plan.correction
        return plan.correction[plan.targets] - F.cross_entropy(
            logits, plan.targets, reduction="none"
        )
    logits = states @ weight.T + bias.T
    paths = [net.tree.paths(np.array([target])) for target in targets]
    return torch.stack(
        [
            sum(F.logsigmoid(row[branch >> 1] * (1 if branch & 1 else -1)) for branch in branches)
            for row, branches in zip(logits, paths, strict=True)
        ]
    )


@pytest.mark.parametrize("output", making.OUTPUTS)
@pytest.mark.parametrize("count", [1, 300])
def test_hand_written_gradients_equal_autograd(output, count):
    net, rng = making.network(90, output=output), np.random.default_rng(1)
    targets, upstream = (
        rng.integers(60, size=count),
        torch.randn(count, generator=torch.manual_seed(0)),
    )
    leaves = [
        torch.from_numpy(hidden(0, 0.3, count)),
        net.output.weight.weight,
        net.output.bias.weight,
    ]
    plan = net.output.plan(targets, slice(0, count), rng)
    log_probs, backward = net.output.score(leaves[0], plan)
    by_hidden, parts = backward(upstream)
    ours = net.output.gradients(plan, *(part.values for part in parts))

    states, weight, bias = (leaf.clone().requires_grad_() for leaf in leaves)
    expected = by_autograd(net, states, targets, plan, weight, bias)
    expected.backward(upstream)
    close = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(log_probs, expected.detach(), **close)
    torch.testing.assert_close(by_hidden, states.grad, **close)
    for leaf, rows in zip((weight, bias), ours, strict=True):
        torch.testing.assert_close(
            torch.zeros_like(leaf).index_add(0, net.output.touched(plan), rows), leaf.grad, **close
        )


def test_training_and_answering_agree_on_a_probability():
    net, states, targets = making.network(500), hidden(0, 0.5, 30), np.arange(30) * 7
    plan = net.output.plan(targets, slice(0, 30), np.random.default_rng(0))
    answered = [net.output.log_probs(s, t[None])[0] for s, t in zip(states, targets, strict=True)]
    np.testing.assert_allclose(
        net.output.score(torch.from_numpy(states), plan)[0], answered, atol=1e-4
    )


@settings(max_examples=15)
@given(st.integers(1, 5 * LONGEST_SUM), st.integers(0, 99))
def test_sums_by_row_equal_index_add_and_are_never_long(count, seed):
    rng = np.random.default_rng(seed)
    rows, values = rng.geometric(0.5, count), torch.from_numpy(hidden(seed, 1, count))
    uses, weights = RowUses.of(rows), torch.from_numpy(rng.random(count, np.float32))
    expected = torch.zeros(100, 16).index_add(0, torch.from_numpy(rows), values * weights[:, None])
    sums = uses.sums(values, uses.order, weights[uses.order])
    torch.testing.assert_close(sums, expected[uses.touched], atol=1e-3, rtol=1e-4)
    assert (uses.offsets if uses.pieces is None else uses.pieces).diff().max() <= LONGEST_SUM
