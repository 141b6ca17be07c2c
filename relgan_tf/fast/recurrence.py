"""`keras.layers.RNN` without the padding: a text leaves the batch when it ends."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from textgan_tf.ops.packing import Packing, make_step_array, round_up

# Maps (this step's rows of each input, state) to (its rows of each output, next state).
ScanFunction = Callable[[list[tf.Tensor], Any], tuple[Sequence[tf.Tensor], Any]]


class Recurrence:
    """Orders the positions of a batch by step, and loops over the steps.

    In order of decreasing length, the unfinished texts are a prefix of the batch, and those are
    the rows of a step. With static shapes, every step has all rows.

    Args:
        packing: The positions to compute. Each row of its mask must be a prefix.

    Attributes:
        static_batch_size: The row count of every step, or None if it varies.
    """

    def __init__(self, packing: Packing) -> None:
        self._packing, mask = packing, packing.mask
        self.static_batch_size: int | None = None
        if packing.is_static and mask.shape.is_fully_defined():
            self.static_batch_size, self._step_count = mask.shape
            return
        batch_size = tf.shape(mask)[0]
        lengths = tf.math.count_nonzero(mask, 1, dtype=tf.int32)
        self._step_count = tf.reduce_max(lengths)
        self._order = tf.argsort(lengths, direction="DESCENDING", stable=True)
        text_counts = tf.math.count_nonzero(mask, 0, dtype=tf.int32)
        self._row_counts = round_up(text_counts, batch_size)

    def order_by_step(self, padded: tf.Tensor) -> tf.Tensor:
        """Maps [B, T, E] to the rows of all steps, [M, E]."""
        if self.static_batch_size:
            return tf.reshape(tf.transpose(padded, [1, 0, 2]), [-1, padded.shape[-1]])
        batch_size, position_count = tf.unstack(tf.shape(padded)[:2], 2)
        positions, ranks = tf.unstack(
            tf.where(tf.sequence_mask(self._row_counts, batch_size)), 2, 1
        )
        indices = tf.gather(self._order, ranks) * position_count + tf.cast(positions, tf.int32)
        return tf.gather_nd(tf.reshape(padded, [-1, padded.shape[-1]]), indices[:, None])

    def pack(self, rows: tf.Tensor) -> tf.Tensor:
        """Maps the rows of all steps to those of the packing."""
        if self.static_batch_size:
            steps = tf.reshape(rows, [self._step_count, self.static_batch_size, -1])
            return self._packing.pack(tf.transpose(steps, [1, 0, 2]))
        ranks = tf.math.invert_permutation(self._order)
        indices = tf.cumsum(self._row_counts, exclusive=True) + ranks[:, None]  # [B, T]
        indices = self._packing.pack(tf.where(self._packing.mask, indices, 0))
        return tf.gather_nd(rows, indices[:, None])

    def split_steps(self, rows: tf.Tensor) -> tf.TensorArray:
        """The inverse of `concat_steps`."""
        array = self.make_array(rows.dtype, self.static_batch_size, rows.shape[-1])
        if self.static_batch_size:
            return array.unstack(tf.reshape(rows, [self._step_count, self.static_batch_size, -1]))
        return array.split(rows, self._row_counts[: self._step_count])

    def make_array(self, dtype: Any, row_count: int | None, width: int) -> tf.TensorArray:
        return make_step_array(dtype, self._step_count, row_count, width)

    def scan(
        self,
        function: ScanFunction,
        inputs: Sequence[tf.TensorArray],
        state: Any,
        outputs: Sequence[tf.TensorArray],
        reverse: bool = False,
    ) -> list[tf.TensorArray]:
        """Calls `function` for each step, and returns `outputs` with its results.

        The rows of the initial `state` must be identical. In `reverse`, a text joins with zeros.
        """

        def resize(rows: tf.Tensor, row_count: tf.Tensor) -> tf.Tensor:
            rows = rows[:row_count]
            return tf.pad(rows, [[0, row_count - tf.shape(rows)[0]], [0, 0]]) if reverse else rows

        def advance(index: tf.Tensor, state: Any, outputs: list[tf.TensorArray]) -> tuple:
            position = self._step_count - 1 - index if reverse else index
            if not self.static_batch_size:
                row_count = self._row_counts[position]
                state = tf.nest.map_structure(lambda rows: resize(rows, row_count), state)
            results, state = function([array.read(position) for array in inputs], state)
            pairs = zip(outputs, results, strict=True)
            return index + 1, state, [array.write(position, rows) for array, rows in pairs]

        state_shapes = tf.nest.map_structure(
            lambda rows: tf.TensorShape([self.static_batch_size, *rows.shape[1:]]), state
        )
        return tf.while_loop(
            lambda index, *_: index < self._step_count,
            advance,
            (0, state, list(outputs)),
            (tf.TensorShape([]), state_shapes, [tf.TensorShape(None)] * len(outputs)),
            maximum_iterations=self._step_count,
        )[2]
