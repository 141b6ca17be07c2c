"""Seed handling and Gaussian noise."""

import tensorflow as tf

from textgan_tf.ops.randomness import derive_seed


def derive_optional_seed(seed: tf.Tensor | None, *purposes: str | int) -> tf.Tensor | None:
    """`derive_seed`, except that None stays None."""
    return None if seed is None else derive_seed(seed, *purposes)


def add_gaussian_noise(latents: tf.Tensor, stddev: float, seed: tf.Tensor | None) -> tf.Tensor:
    """Returns float32 `latents` plus N(0, stddev^2) noise, or unchanged if `seed` is None."""
    if seed is None or not stddev:
        return latents
    noise = tf.random.stateless_normal(tf.shape(latents), derive_seed(seed, "noise"))
    return latents + stddev * noise
