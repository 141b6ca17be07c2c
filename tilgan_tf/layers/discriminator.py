"""The discriminator D, which scores latents."""

import math
from typing import Any

import keras
import tensorflow as tf

from tilgan_tf.layers.mlp import build_sequentially, create_batch_norm, create_dense


@keras.saving.register_keras_serializable("tilgan_tf")
class Discriminator(keras.layers.Layer):
    """Three linear layers that map each latent to a logit, which is higher for real latents.

    To train it, pass real and generated latents in one batch. In separate batches, batch norm would
    remove any difference in mean or scale between them. To train a generator, pass
    `training=False`, or the generator learns to inflate the batch's variance with outliers.

    Args:
        variant: "2022" has two batch norms and ReLU. "2021" has only the second, and leaky ReLU.
        hidden_dim: The number of units in each hidden layer.

    >>> tuple(Discriminator()(tf.ones([3, 4, 6])).shape)
    (3,)
    """

    def __init__(self, variant: str = "2022", hidden_dim: int = 300, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if variant not in ("2021", "2022"):
            raise ValueError(f"variant must be '2021' or '2022', not {variant!r}.")
        self.variant = variant
        self.negative_slope = 0.0 if variant == "2022" else 0.2
        self.hidden = [create_dense(hidden_dim, self.dtype_policy) for _ in range(2)]
        norm_count = 2 if variant == "2022" else 1
        self.norms = [create_batch_norm(self.dtype_policy) for _ in range(norm_count)]
        self.final = create_dense(1, self.dtype_policy)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.input_dim = math.prod(input_shape[1:])
        build_sequentially([*self.hidden, *self.norms, self.final], (None, self.input_dim))

    def call(
        self, latents: tf.Tensor, training: bool = False, return_features: bool = False
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        """Maps [B, ...] latents to [B] scores, and on request the [B, hidden_dim] last layer."""
        x = self.hidden[0](tf.reshape(latents, [-1, self.input_dim]))
        if self.variant == "2022":
            x = self.norms[0](x, training=training)
        x = self.hidden[1](tf.nn.leaky_relu(x, self.negative_slope))
        x = tf.nn.leaky_relu(self.norms[-1](x, training=training), self.negative_slope)
        scores = self.final(x)[:, 0]
        return (scores, x) if return_features else scores
