"""The graph half of a reward step: update the discriminator, then the generator."""

import tensorflow as tf

from textgan_tf.base.batch import Batch
from textgan_tf.decoding.model import Model
from textgan_tf.ops.randomness import derive_seed, draw_row_uniforms
from textgan_tf.training.phases import StepContext
from textgan_tf.training.reward_adapter import RewardAdapter
from textgan_tf.training.reward_roll_out import RewardInputs

# The bound on the discriminator's term, in nats. The discriminator learns to recognize rewarded
# texts, so an unbounded term would cancel the reward.
_MAX_REALISM = 2.0


class RewardStep:
    """A policy gradient on advantage + realism - log(p(text) / p_pretrained(text)), in nats.

    Args:
        adapter: The model's operations.
        model: The model to train.
        reference: A model with the pre-trained weights.
        mean_token_count: The mean length of a training text, which scales the loss.
    """

    def __init__(
        self, adapter: RewardAdapter, model: Model, reference: Model, mean_token_count: float
    ) -> None:
        self._adapter, self._model, self._reference = adapter, model, reference
        self._mean_token_count = mean_token_count
        self._compute_gradients = model.execution.compile_function(self.compute_gradients)

    def __call__(self, batches: list[Batch], context: StepContext) -> dict[str, tf.Tensor]:
        adapter, config, inputs = self._adapter, self._model.config, context.inputs
        for index, (real, fake) in enumerate(zip(batches, inputs.fakes, strict=True)):
            seed = derive_seed(context.seed, "discriminator", index)
            scalars, gradients = adapter.compute_discriminator_gradients(real, fake, seed)
            discriminator_norm = adapter.discriminator_optimizer.apply(
                gradients, config.discriminator_learning_rate, context.step * len(batches) + index
            )

        scores = adapter.score_texts(inputs.texts, real, derive_seed(context.seed, "generator"))
        uniforms = draw_row_uniforms(inputs.seeds, self._model.num_uniforms)
        latents = adapter.draw_latents(uniforms, inputs.texts.labels)
        divergence, gradients = self._compute_gradients(inputs, latents, scores)
        rate = context.compute_learning_rate(config.generator_learning_rate, "cosine")
        generator_norm = adapter.generator_optimizer.apply(gradients, rate, context.step)
        return scalars | {
            "kl_divergence": divergence,
            "discriminator_gradient_norm": discriminator_norm,
            "generator_gradient_norm": generator_norm,
        }

    def compute_gradients(
        self, inputs: RewardInputs, latents: tf.Tensor | None, scores: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Returns the KL divergence from the reference per text, and the generator's gradients."""
        texts, weights = inputs.texts, inputs.weights

        def compute_mean(values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(weights * values) / tf.reduce_sum(weights)

        reference = _compute_log_probabilities(self._reference, texts, latents)
        with tf.GradientTape() as tape:
            current = _compute_log_probabilities(self._model, texts, latents)
            log_ratios = tf.stop_gradient(current - reference)
            bonuses = _MAX_REALISM * tf.tanh((scores - compute_mean(scores)) / 2) - log_ratios
            advantages = inputs.advantages + bonuses - compute_mean(bonuses)
            loss = -tf.reduce_mean(weights * advantages * current) / self._mean_token_count
        gradients = self._adapter.generator_optimizer.compute_gradients(tape, loss)
        return compute_mean(log_ratios), gradients


def _compute_log_probabilities(model: Model, texts: Batch, latents: tf.Tensor | None) -> tf.Tensor:
    return -tf.reduce_sum(model.compute_token_nll(texts, latents=latents), axis=1)
