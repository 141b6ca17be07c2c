"""A dropout layer whose noise can be an argument."""

from typing import Any

import keras
import tensorflow as tf

from textgan_tf.ops.randomness import apply_dropout


@keras.saving.register_keras_serializable("textgan_tf")
class SeededDropout(keras.layers.Dropout):
    """`keras.layers.Dropout`, which becomes stateless when its call has a `seed`.

    Args:
        rate: The fraction of units to drop. With a seed it is rounded to a multiple of 1/256.
        purpose: Distinguishes the noise of layers that receive the same seed.

    Call arguments:
        inputs: A tensor of any shape.
        training: Without a seed, whether to apply dropout.
        seed: An int64 pair. It turns dropout on, and alone determines the noise.
        token_mask: See `textgan_tf.ops.randomness.dropout`.
    """

    def __init__(self, rate: float, purpose: str | int = "dropout", **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.purpose = purpose

    def call(
        self,
        inputs: tf.Tensor,
        training: bool = False,
        seed: tf.Tensor | None = None,
        token_mask: tf.Tensor | None = None,
    ) -> tf.Tensor:
        if seed is None:
            return super().call(inputs, training=training)
        return apply_dropout(inputs, self.rate, seed, self.purpose, token_mask)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"purpose": self.purpose}
