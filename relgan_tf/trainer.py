"""Builds the discriminator and the optimizers, and gives `Algorithm`'s steps to the outer loop."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from relgan_tf.algorithm import Algorithm, Optimizers, compute_beta
from relgan_tf.discriminator_factory import build_discriminator
from relgan_tf.fast import probe
from relgan_tf.fast.algorithm import FastAlgorithm
from relgan_tf.layers import Discriminator, GumbelSoftmax
from relgan_tf.model import RelGAN
from relgan_tf.reward import RelGANRewardAdapter
from textgan_tf.base.batch import END, EncodedTexts
from textgan_tf.data.corpus import Corpus
from textgan_tf.ops.agreement import (
    check_agreement,
    compute_source_digest,
    is_unmodified,
    randomize_weights,
)
from textgan_tf.storage.weights import get_named_weights
from textgan_tf.training.batches import iterate_batches
from textgan_tf.training.components import Components
from textgan_tf.training.optimizer import Optimizer
from textgan_tf.training.phases import Phase, Report, StepContext, TrainingSpec

_COMPILED_METHODS = (
    "generate_batches",
    "compute_pretrain_gradients",
    "compute_discriminator_gradients",
    "compute_generator_gradients",
)
_MAX_VALIDATION_TEXTS, _MAX_NLL_GEN_TEXTS = 1_000, 256


def build_training(model: RelGAN, corpus: Corpus, components: Components) -> TrainingSpec:
    """Returns both phases. If the fast form disagrees with the plain one, `model` turns plain."""
    if model.config.unigram_bias:
        model.generator.logits_dense.bias.assign(compute_log_frequencies(corpus))
    algorithm = build_algorithm(model, components, corpus.train.estimate_token_count(1))
    # These two components need [B, T, V] tensors, which `FastAlgorithm` does not have.
    if model.is_fast and components.discriminator is None and components.extra_loss is None:
        model.is_fast = _can_use_fast_algorithm(model, components)
        if model.is_fast:
            algorithm = FastAlgorithm(**vars(algorithm))
    compile_methods(algorithm)

    def make_phase(step: Callable, batch_count: int, *players: str) -> Phase:
        optimizers = {player: getattr(algorithm.optimizers, player) for player in players}
        return Phase(step, batch_count, optimizers, lambda: validate(model, corpus))

    batch_count = model.config.discriminator_steps + 1
    return TrainingSpec(
        model.networks | {"discriminator": algorithm.discriminator},
        make_phase(algorithm.run_pretrain_step, 1, "pretrain"),
        make_phase(algorithm.run_adversarial_step, batch_count, "generator", "discriminator"),
        RelGANRewardAdapter(algorithm) if model.config.reward else None,
    )


def build_algorithm(
    model: RelGAN,
    components: Components,
    mean_token_count: float,
    make_optimizer: Callable[..., Optimizer] | None = None,
) -> Algorithm:
    """Returns the plain algorithm for `model`, with a new discriminator and new optimizers."""
    config, dtype = model.config, model.execution.precision
    discriminator = build_discriminator(model, components.discriminator)
    gumbel_softmax = GumbelSoftmax(
        straight_through=config.estimator == "straight_through", dtype=dtype
    )
    generator_weights = get_named_weights(model.networks)
    discriminator_weights = get_named_weights({"discriminator": discriminator})
    # Kernels and embeddings decay. Biases and normalization weights, which are vectors, do not.
    decayed_names = [name for name, weight in generator_weights.items() if len(weight.shape) > 1]
    make_optimizer = functools.partial(
        make_optimizer or components.create_optimizer,
        clip_norm=config.clip_norm,
        epsilon=config.optimizer_epsilon,
    )
    optimizers = Optimizers(
        make_optimizer(
            "pretrain",
            "adam",
            generator_weights,
            weight_decay=config.weight_decay,
            decayed_names=decayed_names,
            beta_2=config.pretrain_beta_2,
        ),
        make_optimizer("generator", config.optimizer, generator_weights),
        make_optimizer("discriminator", config.optimizer, discriminator_weights),
    )
    return Algorithm(
        config,
        model,
        gumbel_softmax,
        discriminator,
        components.gan_loss,
        optimizers,
        mean_token_count if model.stops_at_end else model.shape.max_length,
        components.beta_schedule or functools.partial(compute_beta, config=config),
        components.extra_loss,
    )


def compute_log_frequencies(corpus: Corpus) -> np.ndarray:
    """Returns the log-frequency of each id in the training texts, with add-one smoothing."""
    counts = np.bincount(corpus.train.ids, minlength=corpus.shape.num_ids) + 1
    counts[END] += len(corpus.train)
    return np.log(counts / counts.sum())


def compile_methods(algorithm: Algorithm) -> Algorithm:
    """Compiles everything but the optimizers' updates, in place."""
    compile_function = algorithm.model.execution.compile_function
    for name in _COMPILED_METHODS:
        setattr(algorithm, name, compile_function(getattr(algorithm, name)))
    return algorithm


def validate(model: RelGAN, corpus: Corpus) -> Report:
    """Returns `nll`, per validation token, and the paper's `nll_gen`, on some training texts."""

    def compute_text_nll(texts: EncodedTexts, limit: int) -> np.ndarray:
        return np.hstack(
            [model.compute_batch_nll(batch) for batch in iterate_batches(texts, model, limit)]
        )

    validation_nll, token_count = compute_text_nll(corpus.validation, _MAX_VALIDATION_TEXTS).sum(1)
    train_nll, _ = compute_text_nll(corpus.train, _MAX_NLL_GEN_TEXTS).mean(1)
    return {
        "nll": float(validation_nll / max(token_count, 1)),
        "nll_gen": float(train_nll / model.shape.max_length),
    }


class GradientRecorder(Optimizer):
    """An optimizer that appends the gradients to `records`, and changes no weight."""

    def __init__(
        self, records: list[Any], role: str, kind: str, weights: Mapping[str, Any], **_: Any
    ) -> None:
        super().__init__("sgd", weights, clip_norm=np.inf)
        self._records = records

    def apply(self, gradients: Sequence[tf.Tensor], *_: Any) -> tf.Tensor:
        self._records.append(np.concatenate([np.ravel(gradient) for gradient in gradients]))
        return tf.constant(0.0)


def _can_use_fast_algorithm(model: RelGAN, components: Components) -> bool:
    """`FastAlgorithm` inherits the steps and losses, so most edits to those leave it valid."""
    layers_digest = compute_source_digest(GumbelSoftmax, Discriminator)
    return is_unmodified("the training steps", layers_digest, probe.TESTED_LAYERS_DIGEST) and (
        compute_source_digest(Algorithm) == probe.TESTED_ALGORITHM_DIGEST
        or check_agreement("the training steps", lambda: compute_both_forms(model, components))
    )


def compute_both_forms(model: RelGAN, components: Components) -> tuple[list[Any], list[Any]]:
    """Returns the losses and gradients of one step of each phase on the probe, in both forms."""
    model = model.build_probe()
    records: list[Any] = []
    components = dataclasses.replace(components, beta_schedule=None)  # The probe has its own.
    plain = build_algorithm(model, components, 2.5, functools.partial(GradientRecorder, records))
    randomize_weights([plain.discriminator])
    batch, seed = probe.make_batch(model.shape), tf.constant([0, 0], tf.int64)
    context = StepContext(tf.constant(1, tf.int64), tf.constant(2, tf.int64), seed)

    def run_steps(algorithm: Algorithm) -> list[Any]:
        model.is_fast = isinstance(algorithm, FastAlgorithm)
        records.clear()
        scalars = [algorithm.run_pretrain_step([batch], context)]
        if model.config.adversarial_iterations != 0:
            scalars.append(algorithm.run_adversarial_step([batch, batch], context))
        return [*scalars, *records]

    return run_steps(plain), run_steps(FastAlgorithm(**vars(plain)))
