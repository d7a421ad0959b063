import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
