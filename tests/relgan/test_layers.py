"""The layers against the paper's equations in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import relgan_tf
from relgan_tf import Discriminator, Generator, RelationalMemoryCell
from textgan_tf.ops.agreement import randomize_weights
from textgan_tf.storage.weights import get_named_weights

RNG = np.random.default_rng(0)
IDS, LABELS = np.int32([[4, 5, 6, 0], [7, 2, 0, 0]]), np.int32([1, 0])


def build_with_random_weights(layer, input_shape=None):
    layer.build(input_shape)
    randomize_weights([layer])
    return layer


def read_weights(layer):
    named_weights = get_named_weights({"": layer})
    return {name[1:]: weight.numpy().astype(np.float64) for name, weight in named_weights.items()}


def apply_dense(weights, name, inputs):
    return inputs @ weights[f"{name}/kernel"] + weights.get(f"{name}/bias", 0)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def compute_next_memory(cell, embedding, memory):
    """Equations 1 and 2 for one text, head by head."""
    weights = read_weights(cell)

    def dense(name, inputs):
        return apply_dense(weights, name, inputs)

    def normalize(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}_norm/gamma"] + weights[f"{name}_norm/beta"]

    x = dense("input_dense", embedding)
    rows = {"query": memory, "key": np.vstack([memory, x]), "value": np.vstack([memory, x])}
    projections = [normalize(name, dense(f"{name}_dense", rows[name])) for name in rows]
    heads = []
    for q, k, v in zip(*(np.split(p, cell.num_heads, 1) for p in projections), strict=True):
        attention = np.exp(q @ k.T / np.sqrt(cell.head_size))
        heads.append(attention / attention.sum(1, keepdims=True) @ v)
    attended = normalize("attention", memory + np.hstack(heads))
    hidden = np.maximum(dense("mlp_hidden_dense", attended), 0)
    candidate = normalize("mlp", attended + dense("mlp_output_dense", hidden))
    gates = dense("gates_from_memory", np.tanh(memory)) + dense("gates_from_input", x)
    input_gate, forget_gate = np.split(gates, 2, axis=1)
    return sigmoid(input_gate) * np.tanh(candidate) + sigmoid(forget_gate + 1) * memory


@pytest.mark.parametrize(("num_slots", "num_heads"), [(1, 1), (1, 2), (3, 2)])
def test_cell_follows_equations_1_and_2(num_slots, num_heads):
    cell = build_with_random_weights(RelationalMemoryCell(num_slots, num_heads, 4), (None, 5))
    inputs, memory = RNG.normal(size=(3, 5)), RNG.normal(size=(3, num_slots, 4 * num_heads))
    output, (state,) = cell(inputs, [memory.reshape(3, -1)])
    expected = [compute_next_memory(cell, *row).ravel() for row in zip(inputs, memory, strict=True)]
    np.testing.assert_allclose(output, expected, atol=1e-5)
    np.testing.assert_array_equal(output, state)


def test_initial_memory_is_a_padded_identity():
    (state,) = RelationalMemoryCell(2, 1, 3).get_initial_state(1)
    assert state.numpy().tolist() == [[1, 0, 0, 0, 1, 0]]


def test_cell_subclass_config_keeps_inherited_arguments():
    class ScaledCell(RelationalMemoryCell):
        def __init__(self, factor, **kwargs):
            super().__init__(**kwargs)
            self.factor = factor

    cell = ScaledCell.from_config(ScaledCell(2.0, num_slots=3, head_size=8).get_config())
    assert (cell.factor, cell.num_slots, cell.head_size) == (2.0, 3, 8)


def compute_scores(discriminator, ids, label):
    """Equation 7 and the CNN for one text, representation by representation."""
    weights, scores = read_weights(discriminator), []
    embedded = weights["token_embedding/embeddings"][np.pad(ids, (0, 3))]
    for representation in np.split(embedded, discriminator.num_representations, axis=1):
        maxima = []
        for index, size in enumerate(discriminator.kernel_sizes):
            kernel, bias = (weights[f"convolutions/{index}/{name}"] for name in ("kernel", "bias"))
            windows = [representation[start : start + size] for start in range(len(ids) + 1)]
            maxima.append(np.maximum(np.tensordot(windows, kernel, 2) + bias, 0).max(0))
        features = np.concatenate(maxima)
        gate = sigmoid(apply_dense(weights, "highway_gate", features))
        transformed = np.maximum(apply_dense(weights, "highway_transform", features), 0)
        hidden = apply_dense(weights, "hidden_dense", gate * transformed + (1 - gate) * features)
        projection = hidden @ weights["label_embedding/embeddings"][label]
        scores.append(apply_dense(weights, "score_dense", hidden)[0] + projection)
    return scores


def test_discriminator_follows_equation_7_for_ids_one_hot_tokens_and_masks():
    discriminator = Discriminator(9, 6, 3, (2, 3), 4, use_highway=True, num_labels=2)
    build_with_random_weights(discriminator)
    expected = [compute_scores(discriminator, *text) for text in zip(IDS, LABELS, strict=True)]
    for scores in (
        discriminator(IDS, LABELS),
        discriminator(tf.one_hot(IDS, 9), LABELS),
        discriminator(np.pad(IDS, ((0, 0), (0, 5))), LABELS),
        discriminator(np.where(IDS == 0, 3, IDS), LABELS, mask=IDS != 0),
    ):
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    "make_cell",
    [
        lambda: RelationalMemoryCell(1, 2, 4),
        lambda: keras.layers.StackedRNNCells([keras.layers.LSTMCell(3), keras.layers.GRUCell(4)]),
    ],
    ids=["memory", "stacked"],
)
def test_stepwise_decoding_equals_teacher_forcing(make_cell):
    generator = build_with_random_weights(Generator(make_cell(), 9, num_labels=2))
    expected, state = generator(IDS, LABELS), generator.get_initial_state(2)
    for position, previous_ids in enumerate(np.pad(IDS, ((0, 0), (1, 0))).T[:3]):
        logits, state = generator(previous_ids[:, None], LABELS, state=state)
        np.testing.assert_allclose(logits[:, 0], expected[:, position], atol=1e-5)
    assert not np.allclose(expected, generator(IDS, 1 - LABELS), atol=1e-3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: RelationalMemoryCell(num_slots=0), "num_slots=0"),
        (lambda: relgan_tf.GumbelSoftmax(beta=0), "beta=0"),
        (lambda: Discriminator(9, 6, 4), "num_representations=4, embedding_size=6"),
        (lambda: Discriminator(9, num_labels=2)(IDS), "labels is required"),
        (lambda: Generator(keras.layers.GRUCell(2), 9, num_labels=2)(IDS), "labels is required"),
    ],
)
def test_invalid_argument_is_named_in_the_error(action, message):
    with pytest.raises(ValueError, match=message):
        action()
