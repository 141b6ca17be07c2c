"""The steps of --teacher: fine-tune the teacher, then let it judge the generator's samples.

The fine-tuned teacher T replaces the discriminator. An optimal discriminator between T and the
generator G has the logit log T(x) - log G(x). Both are language models over one vocabulary, so
its expectation over G's next token, the reverse Kullback-Leibler divergence, has a closed form.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from textgan_tf import metrics
from textgan_tf.base.batch import Batch, EncodedTexts
from textgan_tf.data.corpus import Corpus
from textgan_tf.decoding.model import Model
from textgan_tf.ops.functions import cast_to_float32, compute_cross_entropy
from textgan_tf.ops.fusion import mark_fusable
from textgan_tf.ops.packing import Packing
from textgan_tf.ops.randomness import derive_seed
from textgan_tf.storage.weights import get_named_weights
from textgan_tf.teacher.language_model import Teacher
from textgan_tf.training.optimizer import Optimizer
from textgan_tf.training.phases import Phase, Report, StepContext
from textgan_tf.training.replay import UPDATES_PER_ITERATION, ReplayBuffer, ScoredBatch

# Fine-tuning on one file also erodes what the teacher knows about the language. Mixing in the
# pretrained weights restores part of that.
_PRETRAINED_SHARE = 0.3
_RECALIBRATION_SMOOTHING_COUNT = 5.0
_TEACHER_CLIP_NORM = 1.0
_VALIDATION_BATCH_COUNT = 3

Scalars = dict[str, tf.Tensor]
LossAndGradients = tuple[tf.Tensor, list[tf.Tensor]]


@mark_fusable
def compute_reverse_divergence(logits: tf.Tensor, teacher_logits: tf.Tensor) -> tf.Tensor:
    """Returns KL(G || T) for each row of the [N, V] logits."""
    log_probabilities = tf.nn.log_softmax(cast_to_float32(logits))
    log_ratios = log_probabilities - tf.nn.log_softmax(teacher_logits)
    return tf.reduce_sum(tf.exp(log_probabilities) * log_ratios, axis=-1)


class Distillation:
    """Both phases that a teacher adds to a run.

    Args:
        model: The model to train.
        teacher: The teacher, not yet fine-tuned.
        corpus: The training and validation texts.
        validate_model: The validation of the model's pre-training.

    Attributes:
        teacher_phase: Fine-tunes the teacher by maximum likelihood.
        generator_phase: Replaces the adversarial phase.
    """

    def __init__(
        self, model: Model, teacher: Teacher, corpus: Corpus, validate_model: Callable[[], Report]
    ) -> None:
        self._model, self._teacher, self._corpus = model, teacher, corpus
        self._config, self._validate_model = model.config, validate_model
        self._mean_token_count = corpus.train.estimate_token_count(1)
        self.replay = ReplayBuffer(model, teacher, self._mean_token_count)
        name = model.pretrained_network
        weights = get_named_weights({name: model.networks[name]})
        self._optimizer = Optimizer("adam", weights, self._config.clip_norm)
        self._teacher_optimizer = Optimizer("adam", teacher.weights, _TEACHER_CLIP_NORM)
        compile_function = model.execution.compile_function
        self._teacher_gradients = compile_function(self.compute_teacher_gradients)
        self._likelihood_gradients = compile_function(self.compute_likelihood_gradients)
        self._divergence_gradients = compile_function(self.compute_divergence_gradients)
        self._divergences = compile_function(self.compute_divergences)

        self._calibrate_teacher()  # It saves many steps of fine-tuning.

        state = {f"teacher_weights/{name}": weight for name, weight in teacher.weights.items()}
        self.teacher_phase = Phase(
            self.run_teacher_step,
            1,
            {"teacher": self._teacher_optimizer},
            self.validate_teacher,
            state=state,
            finish=self._finish_teacher,
        )
        self.generator_phase = Phase(
            self.run_generator_step,
            1,
            {"generator": self._optimizer},
            self.validate_generator,
            prepare_inputs=self.replay,
            state=state | self.replay.variables,
        )

    # The teacher.

    def _finish_teacher(self) -> None:
        """The mixture underestimates END, so without calibration its texts are too long."""
        self._teacher.interpolate_weights(_PRETRAINED_SHARE)
        self._calibrate_teacher(_RECALIBRATION_SMOOTHING_COUNT)

    def _calibrate_teacher(self, smoothing_count: float = 0.0) -> None:
        """Fits the teacher's bias to the training texts."""
        logits = []
        for texts in self._take_batches(self._corpus.train):
            packing = self._model.make_likelihood_packing(texts.lengths)
            rows = self._compute_teacher_logits(texts, self.replay.compute_states(texts), packing)
            logits.append(tf.boolean_mask(rows, packing.token_mask))
        self._teacher.calibrate(tf.concat(logits, axis=0), smoothing_count)

    def run_teacher_step(self, batches: list[Batch], context: StepContext) -> Scalars:
        nll, gradients = self._teacher_gradients(batches[0])
        rate = context.compute_learning_rate(self._config.teacher_learning_rate, "cosine")
        norm = self._teacher_optimizer.apply(gradients, rate, context.step)
        return {"teacher_nll": nll, "gradient_norm": norm, "learning_rate": rate}

    def compute_teacher_gradients(self, real: Batch) -> LossAndGradients:
        with tf.GradientTape() as tape:
            loss = self._average(
                self._compute_teacher_nll(real, self._teacher.compute_states(real))
            )
        return loss, self._teacher_optimizer.compute_gradients(tape, loss)

    def validate_teacher(self) -> Report:
        batches = self._take_batches(self._corpus.validation)
        nll = [self._compute_teacher_nll(b, self.replay.compute_states(b)) for b in batches]
        token_count = sum((batch.lengths + 1).sum() for batch in batches)
        return {"teacher_nll": float(np.sum(nll) / token_count)}

    # The generator.

    def run_generator_step(self, batches: list[Batch], context: StepContext) -> Scalars:
        """Makes one update for each generated batch.

        An autoencoder's first update also reconstructs real texts, or its decoder would learn to
        ignore the latents. That gradient is much noisier, so other models omit it.
        """
        rate = context.compute_learning_rate(self._config.generator_learning_rate, "cosine")
        scalars = {"learning_rate": rate}
        for index, generated in enumerate(context.inputs):
            divergence, gradients = self._divergence_gradients(generated)
            scalars.setdefault("kl_divergence", divergence)  # Of the batch not yet trained on.
            if index == 0 and tf.is_tensor(generated.latents):
                seed = derive_seed(context.seed, "real")
                scalars["nll"], real_gradients = self._likelihood_gradients(batches[0], seed)
                gradients = list(map(tf.add, gradients, real_gradients))
            update_count = context.step * UPDATES_PER_ITERATION + index
            norm = self._optimizer.apply(gradients, rate, update_count)
        return scalars | {"generator_gradient_norm": norm}

    def compute_likelihood_gradients(self, real: Batch, seed: tf.Tensor) -> LossAndGradients:
        with tf.GradientTape() as tape:
            loss = self._average(self._model.compute_token_nll(real, seed))
        return loss, self._optimizer.compute_gradients(tape, loss)

    def compute_divergence_gradients(self, generated: ScoredBatch) -> LossAndGradients:
        with tf.GradientTape() as tape:
            loss = self._average(self.compute_divergences(generated))
        return loss, self._optimizer.compute_gradients(tape, loss)

    def compute_divergences(self, generated: ScoredBatch) -> tf.Tensor:
        """Returns the reverse divergence at each position, [B, T], padded with 0."""
        texts, latents, states = generated
        packing = self._model.make_likelihood_packing(texts.lengths)
        teacher_logits = tf.stop_gradient(self._compute_teacher_logits(texts, states, packing))
        latents = latents if tf.is_tensor(latents) else None
        logits = self._model.compute_logits(texts, packing, latents=latents)
        return packing.unpack_with_zeros(compute_reverse_divergence(logits, teacher_logits))

    def validate_generator(self) -> Report:
        """Returns `teacher_score`, the negated divergence per token on new samples."""
        report = self._validate_model()  # TILGAN's also fits the distribution of its latents.
        batches = [
            self.replay.generate_scored_batch(real.labels, np.array([index, 0], np.int64))
            for index, real in enumerate(self._take_batches(self._corpus.train))
        ]
        divergences = np.concatenate([self._divergences(batch) for batch in batches]).sum(axis=1)
        token_counts = np.concatenate([batch.texts.lengths + 1 for batch in batches])
        mean = divergences.sum() / token_counts.sum()
        error = np.linalg.norm(divergences - mean * token_counts) / token_counts.sum()
        return report | {"teacher_score": -float(mean), "teacher_score_error": float(error)}

    def _compute_teacher_nll(self, texts: Batch, states: tf.Tensor) -> tf.Tensor:
        packing = self._model.make_likelihood_packing(texts.lengths)
        logits = self._compute_teacher_logits(texts, states, packing)
        return packing.unpack_with_zeros(compute_cross_entropy(logits, packing.pack(texts.ids)))

    def _compute_teacher_logits(
        self, texts: Batch, states: tf.Tensor, packing: Packing
    ) -> tf.Tensor:
        labels = packing.pack(texts.labels[:, None] + tf.zeros_like(texts.ids))
        return self._teacher.compute_logits(packing.pack(states), labels)

    def _average(self, token_losses: tf.Tensor) -> tf.Tensor:
        """A constant divisor gives every token the same weight, whichever replica it is on."""
        return tf.reduce_mean(tf.reduce_sum(token_losses, axis=1)) / self._mean_token_count

    def _take_batches(self, texts: EncodedTexts) -> list[Batch]:
        """Returns a fixed subset in batches of the training size. Few texts are repeated."""
        shape = _VALIDATION_BATCH_COUNT, self._config.batch_size
        rows = np.resize(metrics.sample_subset_indices(len(texts), shape[0] * shape[1]), shape)
        return [texts.take(batch_rows, self._model.shape.positions) for batch_rows in rows]
