"""The interface of a model's sampling networks."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import Batch, TextShape
from textgan_tf.decoding.loop import Decoded
from textgan_tf.decoding.token_sampling import SamplingParameters
from textgan_tf.ops.execution import Execution
from textgan_tf.ops.functions import compute_cross_entropy
from textgan_tf.ops.packing import Packing, make_scored_mask


class TokenTables(NamedTuple):
    """The variables that have one entry for each token id."""

    inputs: Any  # [V, E]
    outputs: Any  # The last layer's kernel, or None if it is tied to `inputs`.
    bias: Any  # [V]
    output_token_axis: int  # The axis of `outputs` that has V entries.


class Model(abc.ABC):
    """Holds only what sampling needs. Discriminators and optimizers belong to training."""

    config_class: ClassVar[type[Any]]
    part_name: ClassVar[str]  # The layer that a user may replace.
    pretrained_network: ClassVar[str]  # The network that --init_from copies.
    architecture: ClassVar[tuple[str, ...]]  # The settings that shape that network.

    networks: dict[str, keras.layers.Layer]
    controls: tuple[str, ...]  # Those of temperature, top_k, top_p and prefix that it obeys.
    num_uniforms: int  # The random numbers that one text takes.
    max_batch_size = 512  # The most texts that `generate` can decode within the memory bound.

    def __init__(
        self,
        config: Any,
        shape: TextShape,
        execution: Execution,
        parts: Mapping[str, keras.layers.Layer],
    ) -> None:
        self.config, self.shape, self.execution = config, shape, execution

    @abc.abstractmethod
    def generate(self, uniforms: tf.Tensor, parameters: SamplingParameters) -> Decoded:
        """Returns one text for each row of `uniforms`, which is all of its randomness."""

    @abc.abstractmethod
    def roll_out(self, labels: tf.Tensor, seed: tf.Tensor) -> tuple[Batch, tf.Tensor | None]:
        """Returns a text for each label at temperature 1, and any latents that produced them."""

    @abc.abstractmethod
    def compute_logits(
        self, texts: Batch, packing: Packing, seed: tf.Tensor | None = None, latents: Any = None
    ) -> tf.Tensor:
        """Returns the [N, V] logits of `packing.pack(texts.ids)`. A `seed` turns noise on."""

    @abc.abstractmethod
    def get_token_tables(self) -> TokenTables:
        """Returns the variables that a teacher's embeddings initialize."""

    def make_packing(self, mask: tf.Tensor) -> Packing:
        return Packing(mask, self.execution.static_shapes)

    def make_likelihood_packing(self, lengths: tf.Tensor) -> Packing:
        """Returns the packing of the positions that the likelihood covers: the tokens and END."""
        return self.make_packing(make_scored_mask(lengths, self.shape))

    def compute_token_nll(
        self, texts: Batch, seed: tf.Tensor | None = None, latents: Any = None
    ) -> tf.Tensor:
        """Returns the negative log-likelihoods under `compute_logits`, [B, T], padded with 0."""
        packing = self.make_likelihood_packing(texts.lengths)
        logits = self.compute_logits(texts, packing, seed, latents)
        return packing.unpack_with_zeros(compute_cross_entropy(logits, packing.pack(texts.ids)))

    def migrate_weights(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Converts weights with format 1 names and shapes to the current ones.

        Args:
            arrays: Weights by name, or one optimizer slot of each. Any network may be absent.

        Returns:
            The converted arrays. Arrays that already have current names are unchanged.
        """
        return dict(arrays)
