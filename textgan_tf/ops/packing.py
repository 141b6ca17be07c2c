"""Computing on tokens only, and not on the padding after them."""

from typing import Any

import tensorflow as tf

from textgan_tf.base.batch import END, TextShape


def make_scored_mask(lengths: tf.Tensor, shape: TextShape) -> tf.Tensor:
    """Returns [B, positions]: each text's tokens, and its END unless all texts have one length."""
    return tf.sequence_mask(lengths + int(shape.min_length < shape.max_length), shape.positions)


def shift_right(ids: tf.Tensor, start_id: int = END) -> tf.Tensor:
    """Returns the decoder input that predicts each of [B, T] `ids`."""
    return tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=start_id)


def round_up(count: tf.Tensor, limit: tf.Tensor | int, granularity: int = 8) -> tf.Tensor:
    """Increases `count` by at most 1 / `granularity` of itself or 15, and never above `limit`.

    CPU kernels are compiled for each new shape, so this keeps the number of distinct sizes small.
    """
    powers = tf.constant([2**exponent for exponent in range(4, 28)])
    multiple = tf.reduce_max(
        tf.where(powers <= tf.expand_dims(count, -1) // granularity, powers, 16), -1
    )
    return tf.minimum((count + multiple - 1) // multiple * multiple, limit)


def drop_finished_rows(batch: Any, is_finished: tf.Tensor, granularity: int) -> Any:
    """Removes finished rows from each tensor of `batch`, except those that round its size up."""
    unfinished_indices, finished_indices = tf.where(~is_finished), tf.where(is_finished)
    row_count = round_up(tf.size(unfinished_indices), tf.size(is_finished), granularity)
    indices = tf.concat([unfinished_indices, finished_indices], 0)[:row_count]
    return tf.cond(
        row_count < tf.size(is_finished),
        lambda: tf.nest.map_structure(lambda rows: tf.gather_nd(rows, indices), batch),
        lambda: batch,
    )


def make_step_array(
    dtype: Any, step_count: tf.Tensor | int | None, row_count: int | None, width: int
) -> tf.TensorArray:
    """Returns an array for one [row_count, width] tensor per loop step. None means variable."""
    return tf.TensorArray(
        dtype,
        0 if step_count is None else step_count,
        dynamic_size=step_count is None,
        clear_after_read=False,
        infer_shape=False,
        element_shape=[row_count, width],
    )


def concat_steps(array: tf.TensorArray) -> tf.Tensor:
    """Concatenates the rows of a `make_step_array`, with a static shape if its steps have one."""
    row_count, width = array.element_shape
    return array.concat() if row_count is None else tf.reshape(array.stack(), [-1, width])


class Packing:
    """Moves values between a padded [B, T, ...] layout and rows of tokens, [N, ...].

    Args:
        mask: [B, T], True for the tokens.
        static_shapes: Whether to keep all the padding, so that N = B * T is known to the compiler.
            Otherwise the tokens come first, in row-major order, and some padding rounds N up.

    Attributes:
        token_mask: [N], False for the rows that are padding.
    """

    def __init__(self, mask: tf.Tensor, static_shapes: bool = False) -> None:
        self.mask, self.is_static = mask, static_shapes
        self._indices = None
        if not static_shapes:
            flat_mask = tf.reshape(mask, [-1])
            token_indices, padding_indices = tf.where(flat_mask), tf.where(~flat_mask)
            row_count = round_up(tf.size(token_indices), tf.size(flat_mask))
            indices = tf.concat([token_indices, padding_indices], 0)[:row_count]
            self._indices = tf.cast(indices, tf.int32)
        self.token_mask = self.pack(mask)

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(padded, [-1, *padded.shape[2:]])
        return rows if self._indices is None else tf.gather_nd(rows, self._indices)

    def unpack(self, rows: tf.Tensor) -> tf.Tensor:
        """The values at the padding are arbitrary, so the caller must mask them."""
        if self._indices is not None:
            rows = tf.scatter_nd(self._indices, rows, [tf.size(self.mask), *rows.shape[1:]])
        padded = tf.reshape(rows, [*tf.unstack(tf.shape(self.mask)), *rows.shape[1:]])
        return tf.ensure_shape(padded, [*self.mask.shape, *rows.shape[1:]])

    def unpack_with_zeros(self, values: tf.Tensor) -> tf.Tensor:
        """Maps [N] values to [B, T], with 0 at the padding."""
        return tf.where(self.mask, self.unpack(values), 0.0)
