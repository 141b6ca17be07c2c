"""Backpropagation through time that computes the kernels' gradients after the loop.

The gradient of a `tf.while_loop` multiplies a few rows into a whole kernel's gradient at every
step, and adds that to a sum. Here the loop only records the two factors, for one large product.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from relgan_tf.fast.recurrence import Recurrence
from textgan_tf.ops.packing import concat_steps

# Maps (rows, the index of a kernel) to their product.
Multiply = Callable[[tf.Tensor, int], tf.Tensor]


class FunctionalCell(NamedTuple):
    """A recurrent cell whose state is its output, as pure functions of its weights."""

    # Maps [any, E] inputs to the products that do not depend on the state.
    project: Callable[[tf.Tensor], list[tf.Tensor]]
    # Maps (the result of `project`, state, `vectors`, multiply) to the next state. It multiplies
    # by each kernel once, and only through `multiply`.
    advance: Callable[[Sequence[tf.Tensor], tf.Tensor, tf.Tensor, Multiply], tf.Tensor]
    kernels: Sequence[tf.Tensor]
    vectors: tf.Tensor  # All other weights, stacked.
    slot_count: int  # The rows that are multiplied for each text.

    def run_step(self, inputs: tf.Tensor, states: list) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The cell's `call`."""

        def multiply(rows: tf.Tensor, index: int) -> tf.Tensor:
            return rows @ self.kernels[index]

        state = self.advance(self.project(inputs), states[0], self.vectors, multiply)
        return state, [state]


def unroll_cell(
    cell: FunctionalCell, recurrence: Recurrence, inputs: tf.Tensor, state: tf.Tensor
) -> tf.Tensor:
    """Maps the input rows of all steps to their output rows. `state` receives no gradient."""
    kernel_count = len(cell.kernels)

    @tf.custom_gradient
    def unroll(*tensors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        vectors, *others = map(tf.stop_gradient, tensors)
        constant_cell = cell._replace(vectors=vectors, kernels=others[:kernel_count])
        projections = list(map(recurrence.split_steps, others[kernel_count:]))
        outputs, *records = _run_forward(constant_cell, recurrence, projections, state)
        return concat_steps(outputs), lambda upstream: _run_backward(
            constant_cell, recurrence, projections, records, upstream, state
        )

    return unroll(cell.vectors, *cell.kernels, *cell.project(inputs))


def _make_arrays(
    recurrence: Recurrence, dtype: tf.DType, widths: Sequence[int], slot_count: int = 1
) -> list[tf.TensorArray]:
    row_count = recurrence.static_batch_size and recurrence.static_batch_size * slot_count
    return [recurrence.make_array(dtype, row_count, width) for width in widths]


def _run_forward(
    cell: FunctionalCell, recurrence: Recurrence, projections: list, state: tf.Tensor
) -> list[tf.TensorArray]:
    """Returns each step's output, previous state, and product with each kernel."""

    def run_step(inputs: list[tf.Tensor], state: tf.Tensor) -> tuple[list, tf.Tensor]:
        products = [None] * len(cell.kernels)

        def multiply(rows: tf.Tensor, index: int) -> tf.Tensor:
            products[index] = rows @ cell.kernels[index]
            return products[index]

        next_state = cell.advance(inputs, state, cell.vectors, multiply)
        return [next_state, state, *products], next_state

    widths = [kernel.shape[1] for kernel in cell.kernels]
    arrays = _make_arrays(recurrence, state.dtype, [state.shape[1]] * 2)
    arrays += _make_arrays(recurrence, state.dtype, widths, cell.slot_count)
    return recurrence.scan(run_step, projections, state, arrays)


def _run_backward(
    cell: FunctionalCell,
    recurrence: Recurrence,
    projections: list[tf.TensorArray],
    records: list[tf.TensorArray],
    upstream: tf.Tensor,
    state: tf.Tensor,
) -> list[tf.Tensor]:
    """Returns the gradients of the vectors, of each kernel and of each projection."""
    kernel_count, dtype = len(cell.kernels), state.dtype
    transposed_kernels = list(map(tf.transpose, cell.kernels))  # Faster than `transpose_b`.

    def run_step(arrays: list[tf.Tensor], state_gradient: tf.Tensor) -> tuple[list, tf.Tensor]:
        output_gradient, state, *others = arrays
        products, inputs = others[:kernel_count], others[kernel_count:]
        factors = [None] * (2 * kernel_count)  # The rows and the upstream gradient of each product.

        def multiply(rows: tf.Tensor, index: int) -> tf.Tensor:
            def compute_gradient(upstream: tf.Tensor) -> tf.Tensor:
                factors[2 * index : 2 * index + 2] = rows, upstream
                return upstream @ transposed_kernels[index]

            return tf.custom_gradient(lambda _: (products[index], compute_gradient))(rows)

        sources = [state, tf.identity(cell.vectors), *inputs]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = cell.advance(inputs, state, sources[1], multiply)
        state_gradient, *gradients = tape.gradient(
            output, sources, output_gradient + state_gradient
        )
        return gradients + factors, state_gradient

    arrays = [recurrence.make_array(cell.vectors.dtype, *cell.vectors.shape)]
    arrays += _make_arrays(recurrence, dtype, [array.element_shape[1] for array in projections])
    for kernel in cell.kernels:
        arrays += _make_arrays(recurrence, dtype, kernel.shape, cell.slot_count)
    inputs = [recurrence.split_steps(upstream), *records, *projections]
    vector_gradients, *others = recurrence.scan(
        run_step, inputs, tf.zeros_like(state), arrays, reverse=True
    )
    others = list(map(concat_steps, others))
    projection_gradients, factors = others[: len(projections)], others[len(projections) :]
    kernel_gradients = [
        tf.matmul(rows, gradient, transpose_a=True)
        for rows, gradient in zip(factors[::2], factors[1::2], strict=True)
    ]
    return [tf.reduce_sum(vector_gradients.stack(), 0), *kernel_gradients, *projection_gradients]
