import numpy as np
import pytest
import tensorflow as tf

from textgan_tf.decoding.token_sampling import sample_categorical, sample_next_tokens

RNG = np.random.default_rng(0)


def sample_by_sorting(logits, uniform, temperature, top_k, top_p):
    probabilities = np.exp((logits - logits.max()) / temperature)
    probabilities /= probabilities.sum()
    order = np.argsort(-probabilities)
    before = np.cumsum(probabilities[order]) - probabilities[order]
    cut = (before >= top_p) | (np.arange(len(order)) >= (top_k or len(order)))
    probabilities[order[cut]] = 0
    return np.searchsorted(np.cumsum(probabilities), uniform * probabilities.sum(), side="right")


@pytest.mark.parametrize("size", [3, 16, 700])
def test_each_row_equals_a_full_sort_under_its_own_parameters(size):
    rows = [
        RNG.normal(size=(300, size)).astype("float32"),
        RNG.random(300, "float32"),
        RNG.choice(np.float32([0.3, 1, 2]), 300),
        RNG.choice(np.int32([0, 1, 5, 32, 100, 10**6]), 300),
        RNG.choice(np.float32([1e-9, 0.3, 0.9, 1]), 300),
    ]
    expected = [sample_by_sorting(*row) for row in zip(*rows, strict=True)]
    np.testing.assert_array_equal(sample_next_tokens(*map(tf.constant, rows)), expected)


def test_a_wide_nucleus_equals_a_full_sort():
    logits = RNG.normal(size=(200, 5_000)).astype("float32") * RNG.choice([0.1, 1, 3], (200, 1))
    rows = [logits.astype("float32"), RNG.random(200, "float32"), np.ones(200, "float32")]
    rows += [np.zeros(200, "int32"), RNG.choice(np.float32([0.05, 0.5, 0.95]), 200)]
    expected = [sample_by_sorting(*row) for row in zip(*rows, strict=True)]
    # Rounding moves the edge of a nucleus of thousands by a token now and then.
    assert np.mean(sample_next_tokens(*map(tf.constant, rows)) == expected) > 0.97


def test_top_p_keeps_tied_tokens():
    uniforms = (tf.range(100.0) + 0.5) / 100
    ones = tf.ones(100)
    chosen = sample_next_tokens(
        tf.zeros([100, 100]), uniforms, ones, tf.zeros(100, tf.int32), ones / 2
    )
    np.testing.assert_array_equal(chosen, range(100))


def test_temperature_zero_is_greedy():
    logits = RNG.normal(size=(50, 40)).astype("float32")
    chosen = sample_next_tokens(
        logits, RNG.random(50, "float32"), tf.zeros(50), tf.zeros(50, tf.int32), tf.ones(50)
    )
    np.testing.assert_array_equal(chosen, logits.argmax(axis=1))


def test_extreme_uniforms_never_select_zero_weight():
    weights = tf.constant([[0, 0, 0, 0.1, 0, 0.7, 0.2, 0, 0, 0]] * 3)
    assert sample_categorical(weights, tf.constant([0, 1 - 2**-24, 1])).numpy().tolist() == [
        3,
        6,
        6,
    ]
