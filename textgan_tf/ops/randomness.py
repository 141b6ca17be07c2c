"""Randomness as an argument: a seed is an int64 pair, and nothing here keeps state."""

import contextlib
import random
import zlib
from collections.abc import Iterator

import tensorflow as tf

# The smallest step of a float32 uniform. Keeps logarithms and quantiles finite.
_MIN_UNIFORM = 2.0**-24


def derive_seed(seed: tf.Tensor, *purposes: str | int | tf.Tensor) -> tf.Tensor:
    """Returns a seed that is independent of `seed` and of those derived for other purposes."""
    for purpose in purposes:
        if isinstance(purpose, str):
            purpose = tf.constant(zlib.crc32(purpose.encode()), tf.int64)
        seed = tf.random.fold_in(seed, tf.cast(purpose, tf.int64))
    return seed


def draw_row_uniforms(row_seeds: tf.Tensor, count: int) -> tf.Tensor:
    """Maps [B] int64 seeds to [B, count] uniforms in (0, 1). A row depends only on its seed."""

    def draw_row(seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform([count], tf.stack([seed, 0]), alg="philox")

    row_spec = tf.TensorSpec([count], tf.float32)
    uniforms = tf.map_fn(draw_row, row_seeds, fn_output_signature=row_spec)
    return tf.maximum(uniforms, _MIN_UNIFORM)


@contextlib.contextmanager
def seed_initializers(seed: int) -> Iterator[None]:
    """Seeds Python's generator, from which Keras seeds its initializers, and restores it after."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def apply_dropout(
    inputs: tf.Tensor,
    rate: float,
    seed: tf.Tensor | None,
    purpose: str | int,
    token_mask: tf.Tensor | None = None,
) -> tf.Tensor:
    """Applies stateless dropout, or returns `inputs` if `seed` is None.

    Args:
        inputs: A tensor of any shape, or [B, T, width] with `token_mask`.
        rate: The fraction of units to drop, rounded to a multiple of 1/256.
        seed: An int64 pair.
        purpose: Distinguishes the noise of calls that receive the same seed.
        token_mask: [B, T]. The n-th True position gets the n-th row of noise, so that a padded
            tensor and its packed rows get the same noise.
    """
    noise = draw_dropout_noise(inputs, rate, seed, purpose, token_mask)
    return apply_dropout_noise(inputs, rate, *noise)


def draw_dropout_noise(
    inputs: tf.Tensor,
    rate: float,
    seed: tf.Tensor | None,
    purpose: str | int,
    token_mask: tf.Tensor | None = None,
) -> list[tf.Tensor]:
    """Returns [a random byte for each element of `inputs`], or [] if dropout is off.

    It is separate from `apply_dropout_noise` because XLA's generator is slow on a CPU.
    """
    if seed is None or not rate:
        return []
    size = tf.size(inputs)
    words = tf.random.stateless_uniform(
        [(size + 3) // 4], derive_seed(seed, purpose), None, None, tf.int32
    )
    noise = tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size]
    if token_mask is not None:
        row_indices = tf.cumsum(tf.cast(tf.reshape(token_mask, [-1]), tf.int32), exclusive=True)
        noise = tf.gather(tf.reshape(noise, [-1, inputs.shape[-1]]), row_indices)
    return [tf.reshape(noise, tf.shape(inputs))]


def apply_dropout_noise(
    inputs: tf.Tensor, rate: float, noise: tf.Tensor | None = None
) -> tf.Tensor:
    """Drops the elements whose byte of `noise` is below `rate` * 256, and rescales the others."""
    if noise is None:
        return inputs
    threshold = min(round(rate * 256), 255)
    return inputs * (tf.cast(noise >= threshold, inputs.dtype) * (256 / (256 - threshold)))
