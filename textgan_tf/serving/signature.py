"""Turns a function of rows into an entry point that a server can batch and any client can call."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

MAX_ROWS = 512  # Of one request, or of one batch that the server has merged.

Columns = dict[str, tf.Tensor]  # Each has one entry for each row.


class Signature(NamedTuple):
    function: Callable[
        ..., Columns
    ]  # Graph code. It takes the inputs by name, and at least one row.
    example: Columns  # A valid request of one row. It gives the inputs' types, and warms up.
    batch_size: int  # A larger request is processed in several batches, to bound memory.


def trace_signature(signature: Signature) -> "tf.types.experimental.ConcreteFunction":
    specs = {
        name: tf.TensorSpec([None, *column.shape[1:]], column.dtype, name)
        for name, column in signature.example.items()
    }
    function = tf.function(signature.function, autograph=False).get_concrete_function(**specs)

    def serve(**request: tf.Tensor) -> Columns:
        count = _validate_row_count(request)

        def process_batch(start: tf.Tensor, finished: Columns) -> tuple[tf.Tensor, Columns]:
            stop = start + signature.batch_size
            batch = function(**{name: column[start:stop] for name, column in request.items()})
            return stop, {name: tf.concat([finished[name], batch[name]], 0) for name in finished}

        outputs = function.structured_outputs
        shapes = {name: tf.TensorShape([None, *outputs[name].shape[1:]]) for name in outputs}
        no_rows = {name: tf.zeros([0, *shapes[name][1:]], outputs[name].dtype) for name in outputs}
        return tf.while_loop(
            lambda start, _: start < count,
            process_batch,
            (tf.constant(0), no_rows),
            (tf.TensorShape([]), shapes),
            parallel_iterations=1,
        )[1]

    return tf.function(serve, autograph=False).get_concrete_function(**specs)


def _validate_row_count(request: Columns) -> tf.Tensor:
    """A session takes tensors of any shape, whatever the signature says."""
    count = tf.reduce_max([tf.concat([tf.shape(column), [0]], 0)[0] for column in request.values()])
    checks = [tf.Assert(count <= MAX_ROWS, [f"Too many rows: send at most {MAX_ROWS}."])]
    for name, column in request.items():
        row_shape = column.shape[1:].as_list()
        expected = ", ".join(map(str, ["rows", *row_shape]))
        fits = _format_shape(tf.shape(column)) == _format_shape(tf.stack([count, *row_shape]))
        checks.append(tf.Assert(fits, [f"{name} must have the shape [{expected}]."]))
    with tf.control_dependencies(checks):
        return tf.identity(count)


def _format_shape(shape: tf.Tensor) -> tf.Tensor:
    """As strings, shapes of different ranks can be compared."""
    return tf.strings.reduce_join(tf.as_string(shape), separator=",")
