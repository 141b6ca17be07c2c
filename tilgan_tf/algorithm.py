"""TILGAN's training procedure, with one gradient tape for each player.

X is a batch of texts, Z = encoder(X) its latents, G the generator and D the discriminators.
`model.forward` and `model.generate_latents` run the layers, or their equivalents in `fast/`.
"""

from collections.abc import Mapping

import tensorflow as tf

from textgan_tf.base.batch import Batch
from textgan_tf.base.loss_inputs import LossInputs
from textgan_tf.decoding.loop import Decoded, roll_out
from textgan_tf.ops.functions import cast_to_float32, compute_cross_entropy, compute_softmax
from textgan_tf.ops.packing import make_scored_mask
from textgan_tf.ops.randomness import derive_seed
from textgan_tf.training.components import Components
from textgan_tf.training.losses import summarize_scores
from textgan_tf.training.optimizer import Optimizer
from textgan_tf.training.phases import StepContext
from tilgan_tf.discriminator_ensemble import DiscriminatorEnsemble, Outputs, sum_outputs
from tilgan_tf.model import TILGAN

ADVERSARIAL_WEIGHT = 0.1  # Scales the losses of the generator, the encoder and the decoder.

Scalars = dict[str, tf.Tensor]


class Algorithm:
    """The steps of both phases. `tokens_per_text` is the corpus's mean, including END."""

    encoder_has_own_batch = False  # Otherwise step 3 reuses the last batch of step 2.

    def __init__(
        self,
        model: TILGAN,
        discriminators: DiscriminatorEnsemble,
        components: Components,
        optimizers: Mapping[str, Optimizer],
        tokens_per_text: float,
    ) -> None:
        self.model, self.config, self.discriminators = model, model.config, discriminators
        self.loss, self.extra_loss = components.gan_loss, components.extra_loss
        self.optimizers, self.tokens_per_text = optimizers, tokens_per_text
        # XLA cannot compile synchronized batch norm, so only the autoencoder's passes are compiled.
        compile_function = model.execution.compile_function
        self.compute_autoencoder_gradients = compile_function(self._compute_autoencoder_gradients)
        self.encode = compile_function(model.forward.encode)
        self.sample_texts = compile_function(self._sample_texts)
        self.reencode = compile_function(self._reencode)

    def run_autoencoder_step(self, batches: list[Batch], context: StepContext) -> Scalars:
        """Minimizes the cross-entropy between X and its reconstruction (section 3.1)."""
        batch, optimizer = batches[-1], self.optimizers["pretrain"]
        token_count = self._count_tokens(batch)
        nll, gradients = self.compute_autoencoder_gradients(batch, token_count, context.seed)
        peak_rate, schedule = self.config.pretrain_learning_rate, self.config.pretrain_schedule
        rate = context.compute_learning_rate(peak_rate, schedule)
        rate = optimizer.get_learning_rate(rate, context.step)
        norm = optimizer.apply(gradients, rate, context.step)
        return {"nll": nll, "gradient_norm": norm, "learning_rate": rate}

    def run_adversarial_step(self, batches: list[Batch], context: StepContext) -> Scalars:
        """One iteration of the minimax game of equation 1. Steps 1, 3 and 5 are optional."""
        config, score = self.config, self.discriminators.score_latents

        # 1. The autoencoder.
        scalars = self.run_autoencoder_step(batches, context) if config.joint else {}

        # 2. The discriminators, equation 3: raise D(Z) and lower D(G(epsilon)).
        # A frozen encoder runs without dropout, unless its learned noise is part of Z.
        is_stochastic = config.learned_noise or config.adversarial_encoder
        for index, (ids, _, labels) in enumerate(batches[: config.discriminator_steps]):
            seed = derive_seed(context.seed, "discriminator", index)
            encoder_tape = tf.GradientTape(watch_accessed_variables=config.adversarial_encoder)
            with encoder_tape:
                real = self.encode(ids, seed if is_stochastic else None)  # [B, P, C]
            fake = self._sample_latents(labels, seed)  # [B, P, C]
            with tf.GradientTape() as tape:
                scores = score(real, fake, labels, seed)
                loss = tf.reduce_mean(self.loss.discriminator(*scores))
                if self.loss.penalised:
                    penalty = self.discriminators.compute_penalty(real, fake, labels, seed)
                    loss += config.gradient_penalty * penalty
            update_count = context.step * config.discriminator_steps + index
            scalars |= self._update_player("discriminator", tape, loss, update_count)
            scalars |= summarize_scores(*scores)

        # 3. The encoder (2021): lower D(Z). Its tape continues from the last Z of step 2.
        if config.adversarial_encoder:
            seed = derive_seed(context.seed, "encoder")
            with encoder_tape:
                if self.encoder_has_own_batch:
                    ids, _, labels = batches[config.discriminator_steps]
                    real = self.encode(ids, seed)
                real_scores, _ = score(real, fake, labels, seed)
                loss = ADVERSARIAL_WEIGHT * tf.reduce_mean(real_scores)
            scalars |= self._update_player("encoder", encoder_tape, loss, context.step)

        # 4. The generator, equation 2: raise D(G(epsilon)).
        seed = derive_seed(context.seed, "generator")
        with self._create_tape("generator") as tape:
            fake = self._sample_latents(labels, seed)
            outputs = self.discriminators.compute_outputs(real, fake, labels, seed, training=False)
            loss = self._compute_generator_loss(outputs)
            if self.extra_loss:
                inputs = self._make_loss_inputs(fake, sum_outputs(outputs), labels, context)
                scalars["extra_loss"] = self.extra_loss(inputs)
                loss += scalars["extra_loss"]
        scalars |= self._update_player("generator", tape, loss, context.step)
        self.model.generator_flag.mark_trained()

        # 5. The decoder (2021): raise D(encoder(decoder(G(epsilon)))).
        if config.enhance_decoder:
            scalars |= self._enhance_decoder(real, labels, context)
        return scalars

    def _enhance_decoder(self, real: tf.Tensor, labels: tf.Tensor, context: StepContext) -> Scalars:
        fake = self._sample_latents(labels, derive_seed(context.seed, "enhanced"))
        ids = self.sample_texts(fake, labels, derive_seed(context.seed, "roll-out")).ids
        seed = derive_seed(context.seed, "decoder")
        with self._create_tape("decoder") as tape:
            reencoded = self.reencode(fake, ids, labels, seed)
            outputs = self.discriminators.compute_outputs(real, reencoded, labels, seed)
            loss = self._compute_generator_loss(outputs)
        return self._update_player("decoder", tape, loss, context.step)

    def _compute_generator_loss(self, outputs: list[Outputs]) -> tf.Tensor:
        losses = self.loss.generator(*sum_outputs(outputs).scores)
        return ADVERSARIAL_WEIGHT * tf.reduce_mean(losses)

    def _count_tokens(self, batch: Batch) -> tf.Tensor | float:
        """The expected count, which weights all tokens equally however replicas split a batch."""
        return batch.ids.shape[0] * self.tokens_per_text

    def _compute_autoencoder_gradients(
        self, batch: Batch, token_count: tf.Tensor | float, seed: tf.Tensor
    ) -> tuple:
        with tf.GradientTape() as tape:
            logits, targets, mask = self.model.forward.reconstruct(batch.ids, batch.labels, seed)
            total_nll = tf.reduce_sum(
                compute_cross_entropy(logits, targets) * cast_to_float32(mask)
            )
            loss = total_nll / token_count
        nll = total_nll / tf.reduce_sum(cast_to_float32(mask))
        return nll, self.optimizers["pretrain"].compute_gradients(tape, loss)

    def _sample_latents(self, labels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """G(epsilon), with epsilon ~ N(0, I)."""
        noise_shape = [labels.shape[0], self.config.noise_size]
        noise = tf.random.stateless_normal(noise_shape, derive_seed(seed, "fake"))
        return self.model.generate_latents(noise, labels, training=True)

    def _sample_texts(self, latents: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor) -> Decoded:
        decoder = self.model.forward.create_decoder(latents, labels)
        return roll_out(decoder, self.model.shape, seed, self.model.execution.static_shapes)

    def _reencode(
        self, latents: tf.Tensor, ids: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        """Encodes the decoder's probabilities along `ids`, which keeps the path differentiable."""
        logits = self.model.forward.decode(latents, ids, labels, seed).logits
        return self.model.forward.encode(
            ids, seed, compute_softmax(logits, dtype=logits.dtype.name)
        )

    def _make_loss_inputs(
        self, fake: tf.Tensor, outputs: Outputs, labels: tf.Tensor, context: StepContext
    ) -> LossInputs:
        """Returns the argument of `extra_loss`, with the logits along texts sampled from `fake`."""
        seed = derive_seed(context.seed, "extra loss")
        ids, lengths = self.sample_texts(tf.stop_gradient(fake), labels, seed)
        return LossInputs(
            logits=self.model.autoencoder.decode(fake, ids, labels),
            mask=make_scored_mask(lengths, self.model.shape),
            labels=labels,
            step=context.step,
            **outputs._asdict(),
        )

    def _create_tape(self, player: str) -> tf.GradientTape:
        tape = tf.GradientTape(watch_accessed_variables=False)
        with tape:
            tape.watch(self.optimizers[player].variables)
        return tape

    def _update_player(
        self, player: str, tape: tf.GradientTape, loss: tf.Tensor, update_count: tf.Tensor
    ) -> Scalars:
        optimizer, rate = self.optimizers[player], self.config.discriminator_learning_rate
        if player == "generator":
            rate = self.config.generator_learning_rate
        norm = optimizer.apply(optimizer.compute_gradients(tape, loss), rate, update_count)
        return {f"{player}_loss": loss, f"{player}_gradient_norm": norm}
