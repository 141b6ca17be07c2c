"""The sublayers that `MlpGenerator` and `Discriminator` share."""

from collections.abc import Iterable
from typing import Any

import keras


def create_dense(units: int, dtype: Any) -> keras.layers.Dense:
    """Returns a linear layer that starts from N(0, 0.02), as in the authors' code."""
    initializer = keras.initializers.RandomNormal(stddev=0.02)
    return keras.layers.Dense(units, kernel_initializer=initializer, dtype=dtype)


def create_batch_norm(dtype: Any) -> keras.layers.BatchNormalization:
    """Returns a synchronized batch norm, so that all replicas keep the same moving statistics."""
    return keras.layers.BatchNormalization(
        momentum=0.9, epsilon=1e-5, synchronized=True, dtype=dtype
    )


def build_sequentially(layers: Iterable[keras.layers.Layer], input_shape: tuple) -> None:
    """Builds each layer for the output shape of the one before it."""
    for layer in layers:
        layer.build(input_shape)
        input_shape = layer.compute_output_shape(input_shape)
