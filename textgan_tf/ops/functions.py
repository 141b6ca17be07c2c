"""Small functions that compute in float32, whatever the dtype of their inputs."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from textgan_tf.base.batch import UNKNOWN
from textgan_tf.ops.fusion import is_fusing, mark_fusable

_MAX_ONE_HOT_SIZE = 2**26


def cast_to_float32(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def apply_layer_norm(inputs: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    """`keras.layers.LayerNormalization(epsilon=1e-5)` as a pure function."""
    inputs = cast_to_float32(inputs)
    centered = inputs - tf.reduce_mean(inputs, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), -1, keepdims=True)
    return centered * tf.math.rsqrt(variance + 1e-5) * scale + offset


@mark_fusable
def compute_softmax(logits: tf.Tensor, *scale: tf.Tensor, dtype: str = "float32") -> tf.Tensor:
    """Returns the softmax of `logits` times the optional `scale`, cast to `dtype`."""
    return tf.cast(tf.nn.softmax(math.prod(scale, start=cast_to_float32(logits))), dtype)


def compute_cross_entropy(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Maps [N, V] logits and [N] ids to [N] losses."""
    logits = cast_to_float32(logits)
    if is_fusing():
        # This kernel needs no compilation for each N, but is not deterministic on GPUs.
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    is_target = tf.range(logits.shape[-1]) == targets[:, None]
    return tf.reduce_logsumexp(logits, -1) - tf.reduce_sum(tf.where(is_target, logits, 0.0), -1)


def compute_token_log_probabilities(logits: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Maps [..., V] logits to the log-probability of each of `ids`, for ranking texts.

    UNKNOWN stands for many tokens, so its own probability can be high. It gets the lowest
    log-probability of its position instead.
    """
    log_probabilities = tf.nn.log_softmax(cast_to_float32(logits))
    selected = tf.gather(log_probabilities, ids, batch_dims=len(ids.shape))
    return tf.where(ids == UNKNOWN, tf.reduce_min(log_probabilities, -1), selected)


def gather_embeddings(
    layer: keras.layers.Embedding, ids: tf.Tensor, static_shapes: bool = False
) -> tf.Tensor:
    """Returns the float32 embeddings of `ids`.

    The usual gradient is a scatter, whose summation order varies on a GPU. With `static_shapes`
    it is a matrix product instead, unless the one-hot matrix would be too large.
    """
    variable, id_count = layer.embeddings.value, tf.TensorShape(ids.shape).num_elements()
    if not (static_shapes and id_count and id_count * layer.input_dim <= _MAX_ONE_HOT_SIZE):
        return tf.gather(variable, ids)

    @tf.custom_gradient
    def gather(table: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def compute_gradient(upstream: tf.Tensor) -> tf.Tensor:
            one_hot = tf.one_hot(tf.reshape(ids, [-1]), layer.input_dim)
            return tf.matmul(one_hot, tf.reshape(upstream, [id_count, -1]), transpose_a=True)

        return tf.gather(table, ids), compute_gradient

    return gather(tf.convert_to_tensor(variable))
