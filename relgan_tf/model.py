"""RelGAN as the core uses it: a generator that samples texts and computes their likelihood."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from relgan_tf import migration
from relgan_tf.config import Config
from relgan_tf.fast import generator as fast_generator
from relgan_tf.fast import probe
from relgan_tf.fast.shared_prefixes import share_prefixes
from relgan_tf.layers import Generator, JointMemoryCell, RelationalMemoryCell
from textgan_tf.base.batch import END, UNKNOWN, Batch, TextShape
from textgan_tf.base.errors import UserError
from textgan_tf.decoding import loop
from textgan_tf.decoding.model import Model, TokenTables
from textgan_tf.decoding.token_sampling import SamplingParameters
from textgan_tf.ops.agreement import compute_source_digest, is_unmodified, randomize_weights
from textgan_tf.ops.dropout import SeededDropout
from textgan_tf.ops.execution import Execution
from textgan_tf.ops.functions import cast_to_float32, compute_token_log_probabilities
from textgan_tf.ops.packing import Packing, make_scored_mask
from textgan_tf.training.batches import make_batch_spec


class RelGAN(Model):
    """The generator of a run.

    Attributes:
        is_fast: Whether `fast/` computes the generator's logits, instead of its `call`.
        stops_at_end: Whether END ends a text. Otherwise it is padding, and an ordinary token.
        roll_out_shape: The length limits of the texts that are generated for training.
    """

    config_class = Config
    part_name = "cell"
    pretrained_network = "generator"
    architecture = (
        "cell",
        "embedding_size",
        "memory_slots",
        "heads",
        "head_size",
        "lstm_units",
        "padding_as_token",
    )
    controls = ("temperature", "top_k", "top_p", "prefix")
    migrate_weights = staticmethod(migration.migrate_weights)

    def __init__(
        self,
        config: Config,
        shape: TextShape,
        execution: Execution,
        components: Mapping[str, keras.layers.Layer],
    ) -> None:
        super().__init__(config, shape, execution, components)
        self._components = components
        self.stops_at_end = not config.padding_as_token
        min_length = shape.min_length if self.stops_at_end else 0
        self.roll_out_shape = dataclasses.replace(shape, min_length=min_length)
        self.generator = Generator(
            _build_cell(config, execution.precision, components),
            shape.num_ids,
            config.embedding_size,
            shape.num_labels,
            config.dropout,
            config.input_dropout,
            # Padding is followed by padding, so another token has to start a text.
            start_id=END if self.stops_at_end else UNKNOWN,
            dtype=execution.precision,
        )
        self.generator.build()
        scale_matrices(self.generator, config.initializer_scale)
        self.networks = {"generator": self.generator}
        self.num_uniforms = shape.max_length
        self.is_fast = execution.fast and is_unmodified(
            "the generator", self.compute_digest(), probe.TESTED_GENERATOR_DIGEST
        )
        self._text_nll = tf.function(
            self.compute_text_nll, [make_batch_spec(shape)], autograph=False
        )

    def generate(self, uniforms: tf.Tensor, parameters: SamplingParameters) -> loop.Decoded:
        decoder = self.make_decoder(parameters.labels)
        static_shapes = self.execution.static_shapes
        if self.is_fast and not static_shapes:
            decoder = share_prefixes(decoder, parameters.labels, self.shape.num_ids)
        ids, lengths = loop.sample(
            decoder, self.shape, uniforms, parameters, static_shapes, stop_at_end=self.stops_at_end
        )
        if not self.stops_at_end:  # Padding may stand anywhere in a text.
            ids = tf.ragged.boolean_mask(ids, ids != END).to_tensor(END, shape=tf.shape(ids))
        return loop.Decoded(ids, lengths)

    def roll_out(self, labels: tf.Tensor, seed: tf.Tensor) -> tuple[Batch, None]:
        """Draws one text for each label, for training. RelGAN has no latents to return."""
        decoder, static_shapes = self.make_decoder(labels), self.execution.static_shapes
        decoded = loop.roll_out(
            decoder, self.roll_out_shape, seed, static_shapes, self.stops_at_end
        )
        return Batch(*decoded, labels), None

    def get_token_tables(self) -> TokenTables:
        dense = self.generator.logits_dense
        return TokenTables(self.generator.token_embedding.embeddings, dense.kernel, dense.bias, 1)

    def make_decoder(self, labels: tf.Tensor) -> loop.Decoder:
        """Returns a decoder of one text for each label."""
        decoder, start_id = self._make_generator_decoder(labels), self.generator.start_id
        if start_id == END:  # The decode loop's first input.
            return decoder
        return decoder._replace(
            step=lambda tokens, state, position: decoder.step(
                tf.where(position == 0, start_id, tokens), state, position
            )
        )

    def _make_generator_decoder(self, labels: tf.Tensor) -> loop.Decoder:
        if self.is_fast:
            return fast_generator.make_decoder(self.generator, labels)

        def run_step(tokens: tf.Tensor, state: Any, _: tf.Tensor) -> tuple[tf.Tensor, Any]:
            labels, cell_state = state
            logits, cell_state = self.generator(tokens[:, None], labels, state=cell_state)
            return logits[:, 0], (labels, cell_state)

        initial_state = self.generator.get_initial_state(tf.shape(labels)[0])
        return loop.Decoder((labels, initial_state), run_step)

    def make_generated_mask(self, lengths: tf.Tensor) -> tf.Tensor:
        """Returns [B, T]: the positions that the generator samples for texts of these `lengths`."""
        max_length = self.shape.max_length
        counts = lengths + (1 if self.stops_at_end else max_length)
        return tf.sequence_mask(tf.minimum(counts, max_length), self.shape.positions)

    def make_likelihood_packing(self, lengths: tf.Tensor) -> Packing:
        """With `padding_as_token` the likelihood covers the padding too."""
        if self.stops_at_end:
            return super().make_likelihood_packing(lengths)
        return self.make_packing(self.make_generated_mask(lengths))

    def compute_logits(
        self, texts: Batch, packing: Packing, seed: tf.Tensor | None = None, latents: None = None
    ) -> tf.Tensor:
        """Returns the logits of the positions in `packing`, [N, V]. A `seed` turns dropout on."""
        if self.is_fast:
            return fast_generator.compute_logits(self.generator, texts, packing, seed)
        token_mask = None if packing.is_static else packing.mask
        return packing.pack(
            self.generator(texts.ids, texts.labels, seed=seed, token_mask=token_mask)
        )

    def compute_text_nll(self, texts: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each text's negative log-likelihood and token count, both without UNKNOWN."""
        is_known = cast_to_float32(texts.ids != UNKNOWN)
        is_counted = is_known * cast_to_float32(make_scored_mask(texts.lengths, self.shape))
        nll = tf.reduce_sum(self.compute_token_nll(texts) * is_known, 1)
        return nll, tf.reduce_sum(is_counted, 1)

    def compute_log_probabilities(self, texts: Batch, mask: tf.Tensor) -> tf.Tensor:
        """Returns each text's `compute_token_log_probabilities`, summed over [B, T] `mask`."""
        packing = self.make_packing(mask)
        logits = self.compute_logits(texts, packing)
        values = compute_token_log_probabilities(logits, packing.pack(texts.ids))
        return tf.reduce_sum(packing.unpack_with_zeros(values), 1)

    def compute_batch_nll(self, texts: Batch) -> np.ndarray:
        """Returns `compute_text_nll` outside a graph, as a [2, B] array."""
        return np.stack(self._text_nll(texts)).astype(np.float64)

    def compute_digest(self) -> str:
        """Returns a hash of the plain code that `fast.generator` replaces."""
        return compute_source_digest(type(self.generator), RelationalMemoryCell, SeededDropout)

    def build_probe(self) -> Self:
        """Returns a small plain model with this one's structure and random weights."""
        model = type(self)(
            probe.shrink_config(self.config),
            probe.shrink_shape(self.shape),
            Execution(fast=False),
            {name: probe.shrink_cell(cell) for name, cell in self._components.items()},
        )
        randomize_weights([model.generator])
        return model


def scale_matrices(network: keras.layers.Layer, factor: float) -> None:
    """Multiplies the kernels and embeddings of `network` by `factor`, in place."""
    for weight in network.trainable_weights:
        if factor != 1 and len(weight.shape) > 1:
            weight.assign(factor * weight)


def _build_cell(
    config: Config, dtype: str, components: Mapping[str, keras.layers.Layer]
) -> keras.layers.Layer:
    if "cell" in components:
        cell = components["cell"]
        if isinstance(cell, keras.layers.RNN) or not hasattr(cell, "state_size"):
            raise UserError(
                f"cell is a {type(cell).__name__}, which is not a recurrent cell: pass a layer "
                "that computes one step and has a state_size, such as keras.layers.GRUCell."
            )
        return cell
    if config.cell == "lstm":
        return keras.layers.LSTMCell(config.lstm_units, dtype=dtype)
    cell_class = JointMemoryCell if config.cell == "joint_memory" else RelationalMemoryCell
    return cell_class(config.memory_slots, config.heads, config.head_size, dtype=dtype)
