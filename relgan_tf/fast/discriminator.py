"""`Discriminator.call` on embedded tokens, with one fused convolution and a merged head."""

import keras
import tensorflow as tf

from relgan_tf.fast import pooled_convolution
from relgan_tf.layers.discriminator import END_WINDOW_COUNT, HIDDEN_SIZE, Discriminator
from textgan_tf.base.batch import END
from textgan_tf.ops.functions import cast_to_float32, gather_embeddings
from textgan_tf.ops.fusion import fusion_scope, mark_fusable
from textgan_tf.ops.randomness import apply_dropout_noise, draw_dropout_noise

_SHARD_COUNT = 2  # A loop over tiles uses one core, so this many run concurrently.


class FastDiscriminator:
    """Computes the scores of `layer` from its weights."""

    def __init__(self, layer: Discriminator, static_shapes: bool) -> None:
        self._layer, self._static_shapes = layer, static_shapes
        tap_count = max(layer.kernel_sizes) * layer.representation_size
        self._uses_tiles = not static_shapes and tap_count <= pooled_convolution.MAX_TAP_COUNT

    @property
    def table(self) -> tf.Variable:
        """The embedding matrices of all representations, [V, S * d]."""
        return self._layer.token_embedding.embeddings.value

    def embed_ids(self, ids: tf.Tensor) -> tf.Tensor:
        return gather_embeddings(self._layer.token_embedding, ids, self._static_shapes)

    def embed_soft_tokens(self, tokens: tf.Tensor) -> tf.Tensor:
        return cast_to_float32(tokens @ tf.cast(self.table, tokens.dtype))

    def pad_with_end(self, embedded: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return tf.where(mask[..., None], embedded, self.table[END])

    def compute_scores(
        self,
        embedded: tf.Tensor,
        lengths: tf.Tensor,
        labels: tf.Tensor,
        seed: tf.Tensor | None,
        exact_derivatives: bool = False,
    ) -> tf.Tensor:
        """Returns [B, S] scores.

        Args:
            embedded: [B, T, S * d], with the embedding of END after each text's `lengths`.
            lengths: [B].
            labels: [B].
            seed: For dropout, or None.
            exact_derivatives: Whether the caller needs a second derivative, or the gradient for
                each position of a text in which identical windows tie.
        """
        layer = self._layer
        padding_length = max(layer.kernel_sizes) + END_WINDOW_COUNT - 1
        padding = tf.tile(self.table[END][None, None], [tf.shape(embedded)[0], padding_length, 1])
        inputs = tf.concat([embedded, padding], 1)
        inputs = tf.reshape(
            inputs, [-1, inputs.shape[1], layer.num_representations, layer.representation_size]
        )
        kernels = [convolution.kernel.value for convolution in layer.convolutions]
        noise = draw_dropout_noise(
            tf.zeros([*inputs.shape[:1], layer.num_representations, layer.feature_count]),
            layer.feature_dropout.rate,
            seed,
            layer.feature_dropout.purpose,
        )
        if not self._uses_tiles or (exact_derivatives and layer.sequence_length):
            with fusion_scope(False):
                maxima = pooled_convolution.pool_by_matmul(inputs, kernels, layer.sequence_length)
                return self._apply_head(maxima, labels, *noise)

        def score_texts(indices: tf.Tensor) -> tf.Tensor:
            texts, text_lengths, *head_inputs = (
                tf.gather_nd(rows, indices[:, None]) for rows in (inputs, lengths, labels, *noise)
            )
            # One of the identical windows in the padding is enough.
            arguments = texts, kernels, text_lengths + 1
            if exact_derivatives:
                maxima = pooled_convolution.pool_by_gathering(*arguments)
            else:
                maxima = pooled_convolution.pool_by_tiles(*arguments, layer.sequence_length)
            with fusion_scope(not exact_derivatives):
                return self._apply_head(maxima, *head_inputs)

        order, shard_count = tf.argsort(lengths, stable=True), min(_SHARD_COUNT, embedded.shape[0])
        shards = [order[start::shard_count] for start in range(shard_count)]
        scores = tf.concat(list(map(score_texts, shards)), 0)
        return tf.gather_nd(scores, tf.argsort(tf.concat(shards, 0))[:, None])

    def _apply_head(self, maxima: tf.Tensor, labels: tf.Tensor, *noise: tf.Tensor) -> tf.Tensor:
        """Maps [B, S, F] maxima, without the convolutions' biases, to [B, S] scores."""
        layer, dtype = self._layer, self._layer.compute_dtype
        bias = tf.concat([convolution.bias.value for convolution in layer.convolutions], 0)
        rate = layer.feature_dropout.rate
        score_weights = tf.transpose(layer.score_dense.kernel)  # [1 or B, HIDDEN_SIZE]
        if layer.num_labels:
            score_weights += gather_embeddings(layer.label_embedding, labels, self._static_shapes)
        score_bias = tf.reduce_sum(score_weights * layer.hidden_dense.bias, -1, keepdims=True)
        score_bias += layer.score_dense.bias
        if not layer.use_highway:  # Two linear layers are one.
            weights = tf.matmul(score_weights, layer.hidden_dense.kernel, transpose_b=True)
            return _apply_linear_head(maxima, bias, weights, *noise, rate=rate) + score_bias

        features, *noise_rows = (
            tf.reshape(values, [-1, layer.feature_count])
            for values in (_activate(maxima, bias, dtype=dtype), *noise)
        )
        products = [
            _project(features, dense) for dense in (layer.highway_transform, layer.highway_gate)
        ]
        features = _apply_highway(features, *products, *noise_rows, rate=rate)
        hidden = cast_to_float32(features @ tf.cast(layer.hidden_dense.kernel, dtype))
        hidden = tf.reshape(hidden, [-1, layer.num_representations, HIDDEN_SIZE])
        return tf.reduce_sum(hidden * score_weights[:, None], -1) + score_bias


def _project(rows: tf.Tensor, dense: keras.layers.Dense) -> tf.Tensor:
    """Applies `dense` without its activation."""
    products = rows @ tf.cast(dense.kernel, rows.dtype)
    return tf.nn.bias_add(products, tf.cast(dense.bias, rows.dtype)) if dense.use_bias else products


@mark_fusable
def _activate(maxima: tf.Tensor, bias: tf.Tensor, *, dtype: str = "float32") -> tf.Tensor:
    return tf.cast(tf.nn.relu(maxima + bias), dtype)  # ReLU and the maximum commute.


@mark_fusable
def _apply_linear_head(
    maxima: tf.Tensor, bias: tf.Tensor, weights: tf.Tensor, *noise: tf.Tensor, rate: float
) -> tf.Tensor:
    features = apply_dropout_noise(_activate(maxima, bias), rate, *noise)
    return tf.reduce_sum(features * weights[:, None], -1)


@mark_fusable
def _apply_highway(
    features: tf.Tensor, transform: tf.Tensor, gate: tf.Tensor, *noise: tf.Tensor, rate: float
) -> tf.Tensor:
    gate = tf.sigmoid(cast_to_float32(gate))
    mixed = gate * tf.nn.relu(cast_to_float32(transform)) + (1 - gate) * cast_to_float32(features)
    return tf.cast(apply_dropout_noise(mixed, rate, *noise), features.dtype)
