"""The one decode loop: for sampling, for roll-outs in training and for exports."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from textgan_tf.base.batch import END, UNKNOWN, TextShape
from textgan_tf.decoding.token_sampling import (
    SamplingParameters,
    sample_categorical,
    sample_next_tokens,
)
from textgan_tf.ops.functions import compute_softmax
from textgan_tf.ops.packing import drop_finished_rows

MASKED_LOGIT = -1e9  # Its token has probability 0 at every allowed temperature.


class Decoder(NamedTuple):
    initial_state: Any  # Tensors with one row for each text.
    # Maps (tokens [B], state, position) to (logits [B, V], next state).
    step: Callable[[tf.Tensor, Any, tf.Tensor], tuple[tf.Tensor, Any]]


class Decoded(NamedTuple):
    ids: tf.Tensor  # [B, positions], padded with END
    lengths: tf.Tensor  # [B]


# Maps (logits [N, V], the index of each row's text [N], position, sampler state) to
# (tokens [N], next sampler state).
TokenSampler = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Any], tuple[tf.Tensor, Any]]


def sample(
    decoder: Decoder,
    shape: TextShape,
    uniforms: tf.Tensor,
    parameters: SamplingParameters,
    static_shapes: bool,
    stop_at_end: bool = True,
) -> Decoded:
    """Decodes under `parameters`, with one uniform for each token, and never emits UNKNOWN."""
    if parameters.constraint is not None:
        decoder, shape = parameters.constraint(decoder, shape)

    def sample_tokens(
        logits: tf.Tensor, text_indices: tf.Tensor, position: tf.Tensor, state: Any
    ) -> tuple[tf.Tensor, Any]:
        columns = uniforms[:, position], parameters.temperature, parameters.top_k, parameters.top_p
        arguments = (tf.gather(column, text_indices) for column in columns)
        return sample_next_tokens(logits, *arguments), state

    options: dict[str, Any] = {"allow_unknown": False, "stop_at_end": stop_at_end}
    return decode(decoder, sample_tokens, shape, static_shapes, granularity=16, **options)[0]


def roll_out(
    decoder: Decoder,
    shape: TextShape,
    seed: tf.Tensor,
    static_shapes: bool,
    stop_at_end: bool = True,
) -> Decoded:
    """Decodes for training, from the model's unmodified distribution."""
    batch_size = tf.shape(tf.nest.flatten(decoder.initial_state)[0])[0]
    uniforms = tf.random.stateless_uniform([shape.max_length, batch_size], seed)

    def sample_tokens(
        logits: tf.Tensor, text_indices: tf.Tensor, position: tf.Tensor, state: Any
    ) -> tuple[tf.Tensor, Any]:
        row_uniforms = tf.gather(uniforms[position], text_indices)
        return sample_categorical(compute_softmax(logits), row_uniforms), state

    return decode(decoder, sample_tokens, shape, static_shapes, stop_at_end=stop_at_end)[0]


def decode(
    decoder: Decoder,
    sample_tokens: TokenSampler,
    shape: TextShape,
    static_shapes: bool,
    sampler_state: Any = (),
    allow_unknown: bool = True,
    stop_at_end: bool = True,
    granularity: int = 2,
) -> tuple[Decoded, Any]:
    """Runs `decoder` until every text has ended or has `shape.max_length` tokens.

    Args:
        decoder: Computes the logits.
        sample_tokens: Selects the tokens.
        shape: The limits on a text's length.
        static_shapes: Whether to run every text at every position, so that a GPU has one shape
            and never waits for the host. Otherwise finished texts leave the batch.
        sampler_state: Tensors of fixed shape and TensorArrays, which `sample_tokens` updates.
        allow_unknown: Whether UNKNOWN may be emitted.
        stop_at_end: Whether END ends a text. Otherwise it may stand between the tokens of `ids`.
        granularity: As in `round_up`, for the row count. A train step compiles for each count.

    Returns:
        The texts and the final `sampler_state`.
    """
    rows = tf.nest.flatten(decoder.initial_state)[0]
    batch_size = rows.shape[0] if static_shapes and rows.shape[0] else tf.shape(rows)[0]

    def is_unfinished(position: tf.Tensor, batch: tuple, *_: Any) -> tf.Tensor:
        if static_shapes:
            return position < shape.max_length
        return (position < shape.max_length) & (tf.size(batch[0]) > 0)

    def advance(position: tf.Tensor, batch: tuple, ids: tf.Tensor, sampler_state: Any) -> tuple:
        tokens, text_indices, state = batch
        has_ended = (tokens == END) & (position > 0)
        logits, state = decoder.step(tokens, state, position)
        bias = tf.cast(make_logit_bias(shape, position, allow_unknown), logits.dtype)
        tokens, sampler_state = sample_tokens(
            tf.nn.bias_add(logits, bias), text_indices, position, sampler_state
        )
        if stop_at_end:
            tokens = tf.where(has_ended, END, tokens)
        ids = write_position(ids, text_indices, position, tokens)
        batch = tokens, text_indices, state
        if stop_at_end and not static_shapes:
            batch = drop_finished_rows(batch, tokens == END, granularity)
        return position + 1, batch, ids, sampler_state

    batch = tf.fill([batch_size], END), tf.range(batch_size), decoder.initial_state
    if not static_shapes and rows.shape[0] is not None:
        batch = tf.nest.map_structure(_hide_batch_size, batch)
    ids = tf.fill([batch_size, shape.positions], END)
    shape_invariants = (
        tf.TensorShape([]),
        tf.nest.map_structure(_relax_shape, batch),
        ids.shape,
        tf.nest.map_structure(_get_fixed_shape, sampler_state),
    )
    _, _, ids, sampler_state = tf.while_loop(
        is_unfinished,
        advance,
        (tf.constant(0), batch, ids, sampler_state),
        None if static_shapes else shape_invariants,
        maximum_iterations=shape.max_length,
    )
    return Decoded(ids, tf.math.count_nonzero(ids != END, 1, dtype=tf.int32)), sampler_state


def make_logit_bias(shape: TextShape, position: tf.Tensor, allow_unknown: bool = True) -> tf.Tensor:
    """Returns the bias that bans END before `shape.min_length`, and optionally UNKNOWN.

    Its shape is [V] for a scalar `position`, and [T, V] for positions of shape [T, 1].
    """
    bias = tf.one_hot(UNKNOWN, shape.num_ids, 0.0 if allow_unknown else MASKED_LOGIT, 0.0)
    min_length_bias = tf.one_hot(END, shape.num_ids, MASKED_LOGIT, 0.0)
    return tf.where(position < shape.min_length, bias + min_length_bias, bias)


def write_position(
    matrix: tf.Tensor, text_indices: tf.Tensor, position: tf.Tensor, values: tf.Tensor
) -> tf.Tensor:
    """Returns `matrix` with `matrix[text_indices, position] = values`."""
    indices = tf.stack([text_indices, tf.fill(tf.shape(text_indices), position)], 1)
    return tf.tensor_scatter_nd_update(matrix, indices, values)


def _relax_shape(tensor: tf.Tensor) -> tf.TensorShape:
    """Returns a shape invariant that lets rows be dropped, and an initially empty cache grow."""
    sizes = enumerate(tensor.shape)
    return tf.TensorShape([None if axis == 0 or size == 0 else size for axis, size in sizes])


def _hide_batch_size(tensor: tf.Tensor) -> tf.Tensor:
    """Grappler ignores shape invariants, and may fold a loop's initial row count into its body."""
    return tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=_relax_shape(tensor))


def _get_fixed_shape(value: tf.Tensor | tf.TensorArray) -> tf.TensorShape:
    return tf.TensorShape(None) if isinstance(value, tf.TensorArray) else value.shape
