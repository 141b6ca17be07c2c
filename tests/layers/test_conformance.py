"""The contract of every exported layer. Each model lists its layers in a *_cases.py file."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf

from textgan_tf.ops.agreement import randomize_weights
from textgan_tf.storage.weights import get_named_weights


class Case(NamedTuple):
    make: Callable[..., keras.layers.Layer]  # Passes on keyword arguments such as dtype.
    inputs: np.ndarray  # At least three rows.
    stochastic: bool = False  # Whether training=True or a seed adds noise.
    batch_statistics: bool = False  # Whether training=True normalizes by the batch.
    trainable: bool = True

    def build(self, **kwargs):
        """Returns a layer with random weights, whose outputs are therefore far from 0."""
        layer = self.make(**kwargs)
        layer(self.inputs)
        randomize_weights([layer])
        return layer


CASES = {
    f"{path.stem.removesuffix('_cases')}-{name}": Case(**fields)
    for path in sorted(Path(__file__).parent.glob("*_cases.py"))
    for name, fields in runpy.run_path(str(path))["CASES"].items()
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def layer(case):
    return case.build()


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is relative to the spread of `expected`, so that a constant cannot pass."""
    actual, expected = tf.cast(actual, tf.float32).numpy(), np.asarray(expected)
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.ptp(expected))


def test_functional_model_fits_saves_and_loads(case, tmp_path):
    inputs = keras.Input(case.inputs.shape[1:], dtype=case.inputs.dtype.name)
    model = keras.Model(inputs, case.make()(inputs))
    randomize_weights([model])
    initial_outputs = model(case.inputs)
    assert model.output_shape == (None, *initial_outputs.shape[1:])
    if case.trainable:
        initial_weights = [weight.numpy() for weight in model.trainable_weights]
        model.compile(keras.optimizers.SGD(0.1, global_clipnorm=1), "mse", run_eagerly=True)
        model.fit(case.inputs, np.ones(initial_outputs.shape), verbose=0)
        pairs = zip(model.trainable_weights, initial_weights, strict=True)
        assert np.mean([np.any(weight.numpy() != initial) for weight, initial in pairs]) > 0.5
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert_close(loaded(case.inputs), model(case.inputs))


def test_config_round_trip_keeps_arguments_and_weight_names(case, layer):
    rebuilt = type(layer).from_config(layer.get_config())
    rebuilt(case.inputs)
    rebuilt.set_weights(layer.get_weights())
    assert_close(rebuilt(case.inputs), layer(case.inputs))
    assert type(layer).from_config(rebuilt.get_config()).get_config() == layer.get_config()
    names = list(get_named_weights({"layer": layer}))
    assert names == list(get_named_weights({"layer": rebuilt}))
    assert len(names) == len(layer.weights)


def test_mixed_precision_keeps_float32_weights_and_similar_outputs(case, layer):
    mixed = case.make(dtype="mixed_bfloat16")
    mixed(case.inputs)
    mixed.set_weights(layer.get_weights())
    assert all(weight.dtype != "bfloat16" for weight in mixed.weights)
    assert_close(mixed(case.inputs), layer(case.inputs), tolerance=0.08)


def test_explicit_dtype_overrides_global_policy(case, layer):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        explicit = case.build(dtype="float32")
        outputs = explicit(case.inputs)
    finally:
        keras.config.set_dtype_policy("float32")
    assert outputs.dtype == tf.float32
    assert_close(outputs, layer(case.inputs))


def test_rows_are_independent(case, layer):
    order = [2, 0]
    assert_close(layer(case.inputs[order]), layer(case.inputs).numpy()[order])


def test_compiles_with_xla(case, layer):
    compiled = tf.function(layer, jit_compile=True, autograph=False)
    assert_close(compiled(case.inputs), layer(case.inputs), tolerance=1e-4)


def test_training_argument_controls_noise(case):
    layer = case.build()  # Batch normalization updates its statistics.
    inference = layer(case.inputs)
    np.testing.assert_array_equal(layer(case.inputs, training=False), inference)
    first, second = (layer(case.inputs, training=True) for _ in range(2))
    assert np.allclose(first, inference) != (case.stochastic or case.batch_statistics)
    assert np.allclose(first, second) != case.stochastic


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.stochastic])
def test_seed_alone_determines_noise(name):
    case = CASES[name]
    layer = case.build()
    first, other, repeated = (
        layer(case.inputs, training=True, seed=tf.constant([seed, 0], tf.int64))
        for seed in (1, 2, 1)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)
