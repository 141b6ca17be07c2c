import numpy as np
import pytest
import tensorflow as tf

from relgan_tf import Config, GumbelSoftmax
from relgan_tf.algorithm import compute_beta
from relgan_tf.roll_out import draw_strided_noise

SEED = tf.constant([1, 2], tf.int64)


@pytest.mark.parametrize("beta", [1.0, 30.0])
def test_argmax_follows_the_softmax_at_any_beta(beta):
    probabilities = np.array([0.5, 0.3, 0.15, 0.04, 0.01])
    logits = tf.constant(np.tile(np.log(probabilities) + 3, (100_000, 1)), tf.float32)
    tokens = np.argmax(GumbelSoftmax(beta)(logits, seed=SEED), -1)
    np.testing.assert_allclose(np.bincount(tokens) / len(tokens), probabilities, atol=0.005)


def test_soft_tokens_follow_equation_6():
    logits, noise = tf.random.stateless_normal([2, 4, 6], SEED)
    weights = np.exp(3 * (logits + noise))
    expected = weights / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(GumbelSoftmax()(logits, noise=noise, beta=3.0), expected, atol=1e-6)


def test_straight_through_has_one_hot_values_and_soft_gradients():
    logits, upstream = tf.random.stateless_normal([2, 4, 6], SEED)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        soft, hard = (GumbelSoftmax(2.0, flag)(logits, seed=SEED) for flag in (False, True))
    np.testing.assert_array_equal(hard, np.eye(6)[np.argmax(soft, -1)])
    np.testing.assert_array_equal(*(tape.gradient(y, logits, upstream) for y in (hard, soft)))


@pytest.mark.parametrize("width", [5, 256, 700])
def test_strided_noise_samples_the_softmax_independently_for_each_row(width):
    likely_ids = [0, 1, width // 2, width - 1]
    logits = np.full((20_000, width), -30, "float32")
    logits[:, likely_ids] = np.log([0.4, 0.3, 0.2, 0.1])
    tokens = np.argmax(logits + draw_strided_noise(len(logits), width, SEED)[:, :width], -1)
    frequencies = np.bincount(tokens, minlength=width)[likely_ids] / len(tokens)
    np.testing.assert_allclose(frequencies, [0.4, 0.3, 0.2, 0.1], atol=0.012)
    assert np.mean(tokens[1:] == tokens[:-1]) == pytest.approx(np.sum(frequencies**2), abs=0.012)


def test_strided_noise_repeats_no_value_in_a_row_or_column():
    noise = draw_strided_noise(6, 700, SEED).numpy()
    assert min(len(set(row)) for row in noise) >= noise.shape[1] - 2  # Floats can tie by chance.
    assert min(len(set(column)) for column in noise.T) == len(noise)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("exponential", [1, 10, 100, 100]), ("linear", [1, 50.5, 100, 100]), ("constant", [100] * 4)],
)
def test_beta_schedule_values(schedule, expected):
    config = Config(beta_max=100, beta_iterations=50, beta_schedule=schedule)
    betas = [compute_beta(tf.constant(iteration), config) for iteration in (0, 25, 50, 80)]
    np.testing.assert_allclose(betas, expected, rtol=1e-6)
