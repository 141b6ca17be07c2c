"""Samples each row's next token from its logits, its parameters and one uniform number."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from textgan_tf.ops.functions import compute_softmax

_MIN_TEMPERATURE = 1e-6  # Temperature 0 is greedy.
_SORTED_TOKEN_COUNT = 32  # The likeliest tokens, which hold the whole nucleus of most rows.
_DIGIT_BITS = 10


class SamplingParameters(NamedTuple):
    """The tensors have one value for each row."""

    temperature: tf.Tensor  # [B] float32
    top_k: tf.Tensor  # [B] int32; 0 keeps every token
    top_p: tf.Tensor  # [B] float32; 1 keeps every token
    labels: tf.Tensor  # [B] int32; 0 when the model has none
    # Maps a decoder and a text shape to the ones to use, as `constrain_to_prefixes` does.
    constraint: Callable | None = None


def sample_next_tokens(
    logits: tf.Tensor,
    uniforms: tf.Tensor,
    temperature: tf.Tensor,
    top_k: tf.Tensor,
    top_p: tf.Tensor,
) -> tf.Tensor:
    """[B, V] logits to [B] ids. The other arguments have the shape [B]."""
    probabilities = compute_softmax(logits, 1 / tf.maximum(temperature, _MIN_TEMPERATURE)[:, None])

    def truncate() -> tf.Tensor:
        threshold = _compute_probability_threshold(probabilities, top_k, top_p)
        return tf.where(probabilities >= threshold[:, None], probabilities, 0.0)

    top_k = tf.where(top_k < logits.shape[-1], top_k, 0)
    is_truncated = tf.reduce_any((top_k > 0) | (top_p < 1))
    return sample_categorical(tf.cond(is_truncated, truncate, lambda: probabilities), uniforms)


def sample_categorical(weights: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
    """Inverts the cumulative distribution of [B, V] weights at [B] uniforms.

    A cumulative sum is serial and slow, so it is taken over blocks, then within the chosen block.
    """
    size = math.isqrt(weights.shape[-1] - 1) + 1
    blocks = tf.reshape(
        tf.pad(weights, [[0, 0], [0, size**2 - weights.shape[-1]]]), [-1, size, size]
    )
    block, fractions = _invert_cumulative_sum(tf.reduce_sum(blocks, -1), uniforms)
    offset, _ = _invert_cumulative_sum(tf.gather(blocks, block, batch_dims=1), fractions)
    return block * size + offset


def _invert_cumulative_sum(weights: tf.Tensor, fractions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the index at each fraction of the total weight, and the fraction within it."""
    starts = tf.cumsum(weights, -1, exclusive=True)
    target = fractions[:, None] * (starts[:, -1:] + weights[:, -1:])
    # Requiring a positive weight means that rounding can never select a masked token.
    reached = (starts <= target) & (weights > 0)
    index = tf.reduce_max(tf.where(reached, tf.range(weights.shape[-1]), 0), -1)
    return index, tf.gather((target - starts) / weights, index, batch_dims=1)


def _compute_probability_threshold(
    probabilities: tf.Tensor, top_k: tf.Tensor, top_p: tf.Tensor
) -> tf.Tensor:
    """Returns the smallest probability that passes `top_k` and `top_p`, without a full sort."""
    width = tf.maximum(tf.reduce_max(top_k), min(_SORTED_TOKEN_COUNT, probabilities.shape[-1]))
    top = tf.math.top_k(probabilities, width).values
    is_kept = (tf.cumsum(top, -1, exclusive=True) < top_p[:, None]) | (top_p[:, None] >= 1)
    is_kept &= (tf.range(width) < top_k[:, None]) | (top_k[:, None] <= 0)
    threshold = tf.reduce_min(tf.where(is_kept, top, top[:, :1]), -1)
    threshold = tf.where((top_k > 0) | (top_p < 1), threshold, 0.0)
    wide_rows = tf.where((top_k <= 0) & (top_p < 1) & is_kept[:, -1])
    wide_thresholds = _compute_top_p_threshold(
        tf.gather_nd(probabilities, wide_rows), tf.gather_nd(top_p, wide_rows)
    )
    return tf.tensor_scatter_nd_update(threshold, wide_rows, wide_thresholds)


def _compute_top_p_threshold(probabilities: tf.Tensor, top_p: tf.Tensor) -> tf.Tensor:
    """Returns the highest threshold that keeps `top_p` of the weight, by radix selection.

    Floats from 0 to 1 have 30 bits, and are in the order of the integers with the same bits.
    """
    bits = tf.bitcast(probabilities, tf.int32)
    threshold = tf.zeros_like(bits[:, :1])
    last_digit = 2**_DIGIT_BITS - 1
    for shift in reversed(range(0, 30, _DIGIT_BITS)):
        # The first bin also takes all values below this range, and the last all above.
        digits = tf.clip_by_value(tf.bitwise.right_shift(bits - threshold, shift), 0, last_digit)
        with tf.device("CPU"):  # The GPU kernel refuses to run under op determinism.
            weights = tf.raw_ops.DenseBincount(
                input=digits, size=last_digit + 1, weights=probabilities
            )
        is_enough = tf.cumsum(weights[:, 1:], -1, reverse=True) >= top_p[:, None]
        threshold += tf.math.count_nonzero(is_enough, -1, keepdims=True, dtype=tf.int32) * 2**shift
    return tf.bitcast(threshold[:, 0], tf.float32)
