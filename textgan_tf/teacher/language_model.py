"""The teacher as a language model over a run's own token ids."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import END, Batch, EncodedTexts, TextShape
from textgan_tf.ops.functions import cast_to_float32
from textgan_tf.ops.packing import shift_right

_FINE_TUNED_BLOCK_COUNT = 3
# A batch is sorted by length and cut at these fractions, so that each part has little padding.
_GROUP_BOUNDARIES = (0, 0.5, 0.875, 1)
_CALIBRATION_ITERATIONS = 3
_MIN_SHARE = 1e-20  # Keeps the shift finite for a token whose probability underflows.
# A label's token frequencies are smoothed with this many tokens of the whole corpus.
_LABEL_SMOOTHING_TOKEN_COUNT = 200


class PretrainedModel(NamedTuple):
    """A left-to-right KerasHub backbone, and its [V, D] embeddings of a run's token ids."""

    backbone: keras.Model
    input_table: np.ndarray
    output_table: np.ndarray


def count_tokens_by_label(texts: EncodedTexts, shape: TextShape) -> np.ndarray:
    """Returns [labels, V] occurrences of each id, including END. Without labels it has one row."""
    counts = np.zeros((max(shape.num_labels, 1), shape.num_ids), np.float32)
    np.add.at(counts, (np.repeat(texts.labels, texts.lengths), texts.ids), 1)
    counts[:, END] = np.bincount(texts.labels, minlength=len(counts))
    return counts


def compute_frequencies(token_counts: np.ndarray) -> np.ndarray:
    """Maps [labels, V] counts to [V] probabilities, none of which is 0."""
    counts = token_counts.sum(axis=0) + 0.5
    return counts / counts.sum()


class Teacher:
    """The pretrained blocks, between embeddings of the run's vocabulary.

    The teacher and the generator therefore predict the same tokens, and their divergence at each
    position has a closed form.

    Args:
        pretrained: Provides the blocks, which are used in place, and the embeddings.
        token_counts: The result of `count_tokens_by_label` for the training texts.
        static_shapes: Whether to compute the padding too, so that every batch has one shape.

    Attributes:
        weights: The variables that fine-tuning updates, by name. The others stay pretrained, so
            no checkpoint stores them.
    """

    def __init__(
        self, pretrained: PretrainedModel, token_counts: np.ndarray, static_shapes: bool
    ) -> None:
        backbone, self._static_shapes = pretrained.backbone, static_shapes
        inputs = [backbone.token_embedding.output, backbone.input["padding_mask"]]
        self._blocks = keras.Model(inputs, backbone.output)
        self._dtype = backbone.token_embedding.compute_dtype
        self._input_table = tf.constant(pretrained.input_table)
        # Centering leaves the softmax unchanged, and keeps the logits small.
        self._output_table = tf.Variable(pretrained.output_table - pretrained.output_table.mean(0))
        self._frequencies = compute_frequencies(token_counts)
        self._output_bias = tf.Variable(tf.zeros_like(self._frequencies))
        self.state_size = pretrained.output_table.shape[1]
        self.weights = {"output_table": self._output_table} | {
            f"blocks/{block_index}/{index}": weight.value
            for block_index, block in enumerate(
                backbone.transformer_layers[-_FINE_TUNED_BLOCK_COUNT:]
            )
            for index, weight in enumerate(block.trainable_weights)
        }
        self._pretrained_values = {name: weight.numpy() for name, weight in self.weights.items()}
        self.weights["output_bias"] = self._output_bias

        # A label adds its texts' mean embedding to the inputs, and its naive Bayes log-odds to
        # the logits. A short fine-tuning could not learn either from zero.
        counts = token_counts + _LABEL_SMOOTHING_TOKEN_COUNT * self._frequencies
        label_frequencies = counts / counts.sum(axis=1, keepdims=True)
        self._label_bias = tf.constant(np.log(label_frequencies / self._frequencies))
        label_table = (label_frequencies - self._frequencies) @ pretrained.input_table
        self._label_table = tf.Variable(label_table)
        if len(token_counts) > 1:
            self.weights["label_table"] = self._label_table

    def compute_states(self, texts: Batch) -> tf.Tensor:
        """Returns [B, T, D] final hidden states, which are arbitrary at the padding."""
        inputs = tf.gather(self._input_table, shift_right(texts.ids))
        inputs += tf.gather(self._label_table, texts.labels)[:, None]
        if self._static_shapes:
            return self._run_blocks(inputs)
        text_count, position_count = texts.ids.shape
        order = tf.argsort(texts.lengths, stable=True)
        boundaries = sorted({round(fraction * text_count) for fraction in _GROUP_BOUNDARIES})
        groups = []
        for rows in tf.split(order, np.diff(boundaries)):
            width = texts.lengths[rows[-1]] + 1
            states = self._run_blocks(tf.gather(inputs, rows)[:, :width])
            groups.append(tf.pad(states, [[0, 0], [0, position_count - width], [0, 0]]))
        states = tf.gather(tf.concat(groups, axis=0), tf.math.invert_permutation(order))
        return tf.ensure_shape(states, [text_count, position_count, self.state_size])

    def compute_logits(self, states: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Maps [N, D] states and their texts' [N] labels to [N, V] logits."""
        logits = tf.matmul(cast_to_float32(states), self._output_table, transpose_b=True)
        return logits + self._output_bias + tf.gather(self._label_bias, labels)

    def calibrate(self, logits: tf.Tensor, smoothing_count: float = 0.0) -> None:
        """Shifts the bias until the mean softmax of [N, V] `logits` is the tokens' frequencies.

        A token that is expected fewer than `smoothing_count` times in N nearly keeps its bias.
        """
        shift, smoothing = tf.zeros_like(self._frequencies), smoothing_count / len(logits)
        for _ in range(_CALIBRATION_ITERATIONS):
            shares = tf.reduce_mean(tf.nn.softmax(logits + shift), axis=0) + _MIN_SHARE
            shift += tf.math.log((self._frequencies + smoothing) / (shares + smoothing))
        self._output_bias.assign(self._output_bias + shift)

    def interpolate_weights(self, pretrained_share: float) -> None:
        """Replaces the blocks and the output table by a mixture with their pretrained values."""
        for name, value in self._pretrained_values.items():
            weight = self.weights[name]
            weight.assign((1 - pretrained_share) * weight + pretrained_share * value)

    def _run_blocks(self, inputs: tf.Tensor) -> tf.Tensor:
        """Attention is causal, so the padding after a text needs no mask."""
        mask = tf.ones(tf.shape(inputs)[:2], tf.int32)
        return self._blocks([tf.cast(inputs, self._dtype), mask])
