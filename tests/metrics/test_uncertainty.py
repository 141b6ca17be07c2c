import numpy as np

from textgan_tf.metrics import compute_bootstrap_interval


def test_interval_matches_normal_approximation_and_is_deterministic():
    scores = np.random.default_rng(1).normal([0, 5], [1, 3], size=(900, 2))
    half_width = 1.96 * scores.std(axis=0) / 30
    low, high = compute_bootstrap_interval(scores).T
    np.testing.assert_allclose(scores.mean(axis=0) - low, half_width, rtol=0.12)
    np.testing.assert_allclose(high - scores.mean(axis=0), half_width, rtol=0.12)
    np.testing.assert_array_equal(
        compute_bootstrap_interval(scores), compute_bootstrap_interval(scores)
    )
