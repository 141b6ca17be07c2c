"""The Gumbel-Softmax relaxation of section 2.2.1: equations 5 and 6."""

from typing import Any

import keras
import tensorflow as tf

from textgan_tf.ops.functions import cast_to_float32


def draw_gumbel_noise(shape: Any, seed: tf.Tensor) -> tf.Tensor:
    """Returns g = -log(-log U), where U is uniform in (0, 1)."""
    return -tf.math.log(-tf.math.log(tf.random.stateless_uniform(shape, seed)))


@keras.saving.register_keras_serializable("relgan_tf")
class GumbelSoftmax(keras.layers.Layer):
    """Draws a differentiable approximation of a one-hot sample from softmax(logits).

    Like dropout, the noise is off at inference: without `training`, `seed` or `noise`, g is 0.

    Args:
        beta: The inverse temperature. The output approaches a one-hot vector as it increases.
        straight_through: Whether to return the one-hot token of equation 5, with the gradient
            of the soft token of equation 6.

    Call arguments:
        logits: o, [..., V].
        training: Whether to draw Gumbel noise.
        seed: An int64 pair. It turns the noise on, and alone determines it.
        noise: g, [..., V], to use instead of drawing it.
        beta: A scalar that overrides the constructor's, for a schedule.

    Returns:
        Float32 tokens, [..., V]. Each row sums to 1.

    Example:

    >>> token = GumbelSoftmax(straight_through=True)(tf.zeros([1, 4]), training=True)
    >>> sorted(token[0].numpy().tolist())
    [0.0, 0.0, 0.0, 1.0]
    """

    def __init__(self, beta: float = 1.0, straight_through: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if beta <= 0:
            raise ValueError(f"beta must be positive. Received: beta={beta}.")
        self.beta, self.straight_through = beta, straight_through
        self.seed_generator = keras.random.SeedGenerator()
        self.autocast = False  # In 16 bits, o + g would have ties.
        self.supports_masking = True

    def call(
        self,
        logits: tf.Tensor,
        training: bool = False,
        seed: tf.Tensor | None = None,
        noise: tf.Tensor | None = None,
        beta: tf.Tensor | float | None = None,
    ) -> tf.Tensor:
        if noise is None and seed is None and training:
            seed = tf.cast(self.seed_generator.next(), tf.int64)
        if noise is None:
            noise = 0.0 if seed is None else draw_gumbel_noise(tf.shape(logits), seed)
        beta = self.beta if beta is None else beta

        perturbed = cast_to_float32(logits) + noise  # o + g
        soft = tf.nn.softmax(beta * perturbed)  # Equation 6: y^ = softmax(beta * (o + g))
        if not self.straight_through:
            return soft
        hard = tf.one_hot(tf.argmax(perturbed, -1), logits.shape[-1])  # Equation 5: y
        return hard + (soft - tf.stop_gradient(soft))
