import keras
import numpy as np
import pytest
import tensorflow as tf

from textgan_tf.ops.agreement import check_agreement
from textgan_tf.ops.functions import compute_cross_entropy, gather_embeddings
from textgan_tf.ops.fusion import fusion_scope
from textgan_tf.ops.packing import Packing, round_up
from textgan_tf.ops.randomness import apply_dropout, derive_seed, draw_row_uniforms

SEED = tf.constant([0, 1], tf.int64)


@pytest.mark.parametrize("fused", [False, True])
def test_cross_entropy_and_its_gradient_equal_the_formulas(fused):
    logits, targets = 30 * tf.random.stateless_normal([5, 7], SEED), tf.constant([0, 6, 3, 3, 1])
    with tf.GradientTape() as tape, fusion_scope(fused):
        tape.watch(logits)
        losses = compute_cross_entropy(logits, targets)
    exponentials, one_hot = np.exp(logits.numpy().astype(np.float64)), np.eye(7)[targets]
    probabilities = exponentials / exponentials.sum(1, keepdims=True)
    np.testing.assert_allclose(losses, -np.log((probabilities * one_hot).sum(1)), atol=1e-5)
    np.testing.assert_allclose(tape.gradient(losses, logits), probabilities - one_hot, atol=1e-5)


@pytest.mark.parametrize("granularity", [2, 8, 16])
def test_round_up_bounds_overhead_and_distinct_sizes(granularity):
    counts = tf.range(5000)
    rounded = round_up(counts, 4900, granularity).numpy()
    overhead = (rounded - counts.numpy())[:4900]
    assert overhead.min() == 0 and (overhead <= np.maximum(counts[:4900] / granularity, 15)).all()
    assert rounded.max() == 4900 and len(set(rounded)) < 100


def test_packing_keeps_every_token_and_drops_most_padding():
    mask = tf.sequence_mask([3, 0, 40, 7], 40)
    values, packing = tf.reshape(tf.range(160), [4, 40]), Packing(mask)
    assert packing.pack(values).shape == (64,)
    np.testing.assert_array_equal(packing.pack(values)[packing.token_mask], values[mask])
    np.testing.assert_array_equal(packing.unpack(packing.pack(values))[mask], values[mask])


def test_dropout_rate_mean_and_seed_dependence():
    ones = tf.ones([333, 301])
    dropped = apply_dropout(ones, 0.3, SEED, "a").numpy()
    assert (dropped == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(dropped, apply_dropout(ones, 0.3, SEED, "a"))
    assert (dropped != apply_dropout(ones, 0.3, SEED, "b").numpy()).mean() == pytest.approx(
        0.42, abs=0.01
    )
    assert apply_dropout(ones, 0.3, None, "a") is ones


def test_masked_dropout_equals_dropout_on_packed_rows():
    mask, values = tf.sequence_mask([3, 0, 40, 7], 40), tf.ones([4, 40, 5])
    packing = Packing(mask)
    expected = apply_dropout(packing.pack(values), 0.5, SEED, "a")[packing.token_mask]
    np.testing.assert_array_equal(apply_dropout(values, 0.5, SEED, "a", mask)[mask], expected)


def test_static_embedding_gradient_is_dense_and_sums_repeated_ids():
    layer = keras.layers.Embedding(4, 2)
    layer.build()
    with tf.GradientTape() as tape:
        embedded = gather_embeddings(layer, tf.constant([[1, 3], [1, 1]]), static_shapes=True)
    gradient = tape.gradient(embedded, layer.embeddings.value)
    assert gradient.numpy().tolist() == [[0, 0], [3, 3], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("compute_both", "message"),
    [
        (lambda: ([1.0, [2.0]], [1.0, [2.000001]]), None),
        (lambda: (1.0, 1.001), "different results"),
        (lambda: (np.nan, np.nan), "different results"),
        (lambda: (np.ones(2), np.ones(1)), "different results"),
        (lambda: object().kernel, "AttributeError"),
    ],
)
def test_check_agreement_result_and_message(compute_both, message, capsys):
    assert check_agreement("the layer", compute_both) == (message is None)
    lines = capsys.readouterr().err.splitlines()
    assert [message in line for line in lines] == ([True] if message else [])


def test_derived_seeds_differ():
    paths = [("a",), ("b",), ("a", 0), ("a", 1), (0, "a"), (1, 0), (0, 1)]
    assert len({tuple(derive_seed(SEED, *path).numpy()) for path in paths}) == len(paths)


def test_consecutive_seeds_give_independent_rows():
    draw = tf.function(draw_row_uniforms, autograph=False)
    uniforms = draw(tf.range(4000, dtype=tf.int64), 2).numpy()
    assert abs(np.corrcoef(uniforms[1:, 0], uniforms[:-1, 0])[0, 1]) < 0.05
    assert uniforms.mean() == pytest.approx(0.5, abs=0.01)
