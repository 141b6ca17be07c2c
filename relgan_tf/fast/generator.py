"""`Generator.call` on packed tokens, and as a decoder that prepares its weights once."""

from typing import Any

import tensorflow as tf

from relgan_tf.fast.backpropagation import FunctionalCell, unroll_cell
from relgan_tf.fast.recurrence import Recurrence
from relgan_tf.fast.relational_memory import build_functional_cell
from relgan_tf.layers import Generator, RelationalMemoryCell
from textgan_tf.base.batch import Batch
from textgan_tf.decoding.loop import Decoder
from textgan_tf.ops.functions import gather_embeddings
from textgan_tf.ops.packing import Packing, concat_steps, shift_right
from textgan_tf.ops.randomness import apply_dropout


def compute_logits(
    generator: Generator, texts: Batch, packing: Packing, seed: tf.Tensor | None = None
) -> tf.Tensor:
    """Returns the logits of the positions in `packing`, [N, V]."""
    outputs = compute_outputs(generator, texts, packing, seed)
    return project(outputs, *cast_projection_weights(generator))


def compute_outputs(
    generator: Generator, texts: Batch, packing: Packing, seed: tf.Tensor | None = None
) -> tf.Tensor:
    """Returns the inputs of the last layer for the positions in `packing`, [N, output_size]."""
    is_static = packing.is_static
    input_ids = shift_right(texts.ids, generator.start_id)
    inputs = _embed(generator, input_ids, texts.labels[:, None], is_static)
    inputs = apply_dropout(
        inputs, generator.input_dropout.rate, seed, generator.input_dropout.purpose
    )
    outputs = _unroll(generator, inputs, Recurrence(packing))
    outputs = apply_dropout(
        outputs, generator.output_dropout.rate, seed, generator.output_dropout.purpose
    )
    if generator.num_labels:
        labels = packing.pack(texts.labels[:, None] + tf.zeros_like(texts.ids))
        outputs = _add_label_embedding(generator, outputs, labels, is_static)
    return outputs


def cast_projection_weights(generator: Generator) -> tuple[tf.Tensor, tf.Tensor]:
    dense, dtype = generator.logits_dense, generator.compute_dtype
    kernel, bias = tf.convert_to_tensor(dense.kernel), tf.convert_to_tensor(dense.bias)
    return tf.cast(kernel, dtype), tf.cast(bias, dtype)


def project(outputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(outputs @ kernel, bias)


def make_decoder(generator: Generator, labels: tf.Tensor) -> Decoder:
    """Returns a decoder of one text for each label."""
    cell, projection_weights = _build_cell(generator), cast_projection_weights(generator)
    run_cell = cell.run_step if cell else generator.call_cell

    def run_step(tokens: tf.Tensor, state: Any, _: tf.Tensor) -> tuple[tf.Tensor, Any]:
        labels, cell_state = state
        outputs, cell_state = run_cell(_embed(generator, tokens, labels), cell_state)
        outputs = tf.cast(outputs, generator.compute_dtype)
        if generator.num_labels:
            outputs = _add_label_embedding(generator, outputs, labels)
        return project(outputs, *projection_weights), (labels, cell_state)

    return Decoder((labels, generator.get_initial_state(tf.shape(labels)[0])), run_step)


def _build_cell(generator: Generator) -> FunctionalCell | None:
    """Any class but the built-in one, including a subclass of it, must run its own `call`."""
    cell = generator.cell
    return build_functional_cell(cell) if type(cell) is RelationalMemoryCell else None


def _unroll(generator: Generator, inputs: tf.Tensor, recurrence: Recurrence) -> tf.Tensor:
    """Maps [B, T, E] inputs to the cell's packed outputs."""
    rows, state = recurrence.order_by_step(inputs), generator.get_initial_state(tf.shape(inputs)[0])
    if cell := _build_cell(generator):
        return recurrence.pack(unroll_cell(cell, recurrence, rows, state[0]))

    def run_step(step_inputs: list[tf.Tensor], state: list[Any]) -> tuple[list, list[Any]]:
        output, state = generator.call_cell(step_inputs[0], state)
        return [tf.cast(output, rows.dtype)], state

    array = recurrence.make_array(rows.dtype, recurrence.static_batch_size, generator.output_size)
    (array,) = recurrence.scan(run_step, [recurrence.split_steps(rows)], state, [array])
    return recurrence.pack(concat_steps(array))


def _embed(
    generator: Generator, ids: tf.Tensor, labels: tf.Tensor, is_static: bool = False
) -> tf.Tensor:
    embedded = gather_embeddings(generator.token_embedding, ids, is_static)
    if generator.num_labels:
        embedded += gather_embeddings(generator.input_label_embedding, labels, is_static)
    return tf.cast(embedded, generator.compute_dtype)


def _add_label_embedding(
    generator: Generator, outputs: tf.Tensor, labels: tf.Tensor, is_static: bool = False
) -> tf.Tensor:
    embedded = gather_embeddings(generator.output_label_embedding, labels, is_static)
    return outputs + tf.cast(embedded, outputs.dtype)
