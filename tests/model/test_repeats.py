import numpy as np
import pytest
import torch

from tests.model import making


@pytest.mark.parametrize("output", making.OUTPUTS)
@pytest.mark.parametrize("plays", [1, 7, 100])
def test_the_mixture_sums_to_one_and_its_top_k_equals_brute_force(output, plays):
    net, rng = making.network(300, output=output), np.random.default_rng(plays)
    for weight in net.encoder.repeats.parameters():
        torch.nn.init.normal_(weight, 0, 0.1, torch.Generator().manual_seed(plays))
    coming = making.next_track(
        net, rng.integers(60, size=plays).tolist(), rng.integers(5, size=plays).tolist()
    )
    everything = coming.log_probs(np.arange(300))
    assert np.exp(everything).sum() == pytest.approx(1, abs=1e-4)
    for k in (1, 20, 400):
        tracks, log_probs = coming.top(k)
        np.testing.assert_allclose(log_probs, np.sort(everything)[::-1][:k], atol=1e-5)
        np.testing.assert_allclose(log_probs, everything[tracks], atol=1e-5)


def test_the_head_learns_whether_listeners_loop():
    rng = np.random.default_rng(0)
    loops = making.sessions([np.tile(rng.choice(2000, 4, replace=False), 3) for _ in range(600)])
    noise = making.sessions([rng.choice(2000, 12, replace=False) for _ in range(600)])
    chance = {}
    for name, some in {"loops": loops, "noise": noise}.items():
        net = making.network(2000)
        making.train(net, some, 4)
        chance[name] = making.chances(net, [10, 20, 30, 40, 10])[20]
    assert chance["loops"] > 0.5
    assert chance["noise"] < 0.02
