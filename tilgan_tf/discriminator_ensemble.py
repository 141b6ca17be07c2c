"""The global discriminator and the optional local one, whose scores are summed."""

import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from textgan_tf.base.errors import UserError
from textgan_tf.ops.randomness import derive_seed
from textgan_tf.training.losses import compute_gradient_penalty
from tilgan_tf.config import LOCAL_WINDOW_SIZE
from tilgan_tf.initialization import initialize_mlp_as_authors
from tilgan_tf.layers.discriminator import Discriminator
from tilgan_tf.layers.noise import add_gaussian_noise
from tilgan_tf.model import TILGAN, append_labels


class Outputs(NamedTuple):
    """What discriminators compute for a real and a generated batch."""

    real_scores: tf.Tensor  # [B]
    fake_scores: tf.Tensor  # [B]
    real_features: tf.Tensor  # [B, any]
    fake_features: tf.Tensor  # [B, any]

    @property
    def scores(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self.real_scores, self.fake_scores


def sum_outputs(outputs: list[Outputs]) -> Outputs:
    """Returns the summed scores, with the features of the global discriminator."""
    real_scores, fake_scores = map(tf.add_n, zip(*(each.scores for each in outputs), strict=True))
    return outputs[0]._replace(real_scores=real_scores, fake_scores=fake_scores)


def call_discriminator(layer: keras.layers.Layer, inputs: Any, **arguments: Any) -> tuple[Any, Any]:
    """Returns the [B] scores and the features of a built-in or custom discriminator."""
    if isinstance(layer, Discriminator):
        arguments["return_features"] = True
    outputs = layer(inputs, **arguments)
    scores, features = outputs if isinstance(outputs, tuple | list) else (outputs, outputs)
    scores = keras.ops.mean(scores, 1) if len(scores.shape) == 2 else scores
    features = keras.ops.reshape(features, (-1, math.prod(features.shape[1:])))
    return keras.ops.cast(scores, "float32"), features


class DiscriminatorEnsemble:
    """Scores [B, P, C] latents. The local discriminator sees a random window of positions.

    Args:
        model: Provides the settings and the shapes.
        custom_layer: An unbuilt layer that replaces the global discriminator.

    Attributes:
        networks: The discriminators, by their names in a checkpoint. The global one is first.
        window_sizes: The number of latent positions that each one reads.
    """

    def __init__(self, model: TILGAN, custom_layer: keras.layers.Layer | None = None) -> None:
        self._config, self._num_labels = model.config, model.shape.num_labels
        self.window_sizes = {"discriminator": model.config.latent_positions}
        if model.config.local_discriminator:
            self.window_sizes["local_discriminator"] = LOCAL_WINDOW_SIZE
        self.networks = {}
        for name, window_size in self.window_sizes.items():
            input_dim = window_size * model.config.latent_size + self._num_labels
            if name == "discriminator" and custom_layer is not None:
                self.networks[name] = _build_custom_layer(custom_layer, input_dim)
            else:
                self.networks[name] = self._build_layer(input_dim)

    def compute_outputs(
        self,
        real: tf.Tensor,
        fake: tf.Tensor,
        labels: tf.Tensor,
        seed: tf.Tensor,
        training: bool = True,
    ) -> list[Outputs]:
        """Returns the outputs of each discriminator.

        `training` is False in the generator's step, so batch norm uses its moving statistics.
        With the batch's own, the generator learns to emit a few huge latents: they inflate the
        variance, which makes all other scores equal. Encoded latents are bounded, and training
        collapses if the encoder's and the decoder's steps also use moving statistics.
        `separate_batches` always uses the batch's.
        """
        is_separate = self._config.separate_batches
        latents = add_gaussian_noise(tf.concat([real, fake], 0), self._config.latent_noise, seed)
        outputs = []
        for name, layer in self.networks.items():
            inputs = self._make_inputs(name, latents, tf.tile(labels, [2]), seed)
            batches = tf.split(inputs, 2) if is_separate else [inputs]
            results = [
                call_discriminator(layer, x, training=training or is_separate) for x in batches
            ]
            scores, features = (tf.concat(parts, 0) for parts in zip(*results, strict=True))
            outputs.append(Outputs(*tf.split(scores, 2), *tf.split(features, 2)))
        return outputs

    def score_latents(
        self, real: tf.Tensor, fake: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the [B] scores of `real` and of `fake`, summed over the discriminators."""
        return sum_outputs(self.compute_outputs(real, fake, labels, seed)).scores

    def compute_penalty(
        self, real: tf.Tensor, fake: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Returns the gradient penalty at random interpolations of `real` and `fake`."""
        weights = tf.random.stateless_uniform([real.shape[0], 1, 1], derive_seed(seed, "mix"))
        latents = add_gaussian_noise(
            weights * real + (1 - weights) * fake, self._config.latent_noise, seed
        )
        with tf.GradientTape() as tape:
            tape.watch(latents)
            # With batch norm's moving statistics, each score depends only on its own latent.
            scores = [
                call_discriminator(
                    layer, self._make_inputs(name, latents, labels, seed), training=False
                )[0]
                for name, layer in self.networks.items()
            ]
        gradients = tape.gradient(scores, latents)
        return compute_gradient_penalty(tf.reduce_sum(tf.square(gradients), [1, 2]))

    def _make_inputs(
        self, name: str, latents: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Returns a random window of `latents`, flattened, and the one-hot labels."""
        (row_count, position_count, latent_dim), size = latents.shape, self.window_sizes[name]
        if self._config.algorithm == "authors":  # Their window never reaches the last position.
            position_count = max(position_count - 1, size)
        start = tf.random.stateless_uniform(
            [], derive_seed(seed, name), 0, position_count - size + 1, tf.int32
        )
        window = tf.reshape(latents[:, start : start + size], [row_count, size * latent_dim])
        return append_labels(window, labels, self._num_labels)

    def _build_layer(self, input_dim: int) -> Discriminator:
        layer = Discriminator(self._config.discriminator, dtype="float32")
        layer.build((None, input_dim))
        if self._config.initialization == "authors":
            initialize_mlp_as_authors(layer)
        return layer


def _build_custom_layer(layer: keras.layers.Layer, input_dim: int) -> keras.layers.Layer:
    row_count = 2
    message = (
        f"discriminator must map flattened latents of shape [batch, {input_dim}] to scores of "
        "shape [batch] or [batch, S], or to a pair (scores, features). For example, use Dense "
        "layers, and end with Dense(1)."
    )
    try:
        scores, _ = call_discriminator(layer, tf.zeros([row_count, input_dim]))
    except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        raise UserError(message) from error
    if scores.shape != [row_count]:
        raise UserError(message)
    if not layer.trainable_weights:
        raise UserError("discriminator has no trainable weights: add a layer such as Dense(1).")
    return layer
