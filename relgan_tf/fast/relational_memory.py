"""`RelationalMemoryCell.call` with merged matrix products and fusable element-wise parts."""

from collections.abc import Sequence

import tensorflow as tf

from relgan_tf.fast.backpropagation import FunctionalCell, Multiply
from relgan_tf.layers import RelationalMemoryCell
from textgan_tf.ops.functions import apply_layer_norm, cast_to_float32
from textgan_tf.ops.fusion import mark_fusable

# The rows of the stacked vectors. A normalization has two: its scale and its offset.
_QUERY, _KEY, _VALUE, _ATTENTION, _MLP, _HIDDEN_BIAS, _OUTPUT_BIAS = *range(0, 10, 2), 10, 11
_PROJECTIONS, _GATES, _MLP_HIDDEN, _MLP_OUTPUT = range(4)  # The indices of the kernels.


def build_functional_cell(cell: RelationalMemoryCell) -> FunctionalCell:
    """Call it outside a loop, to merge and cast the weights only once."""
    dtype, width, num_slots = cell.compute_dtype, cell.slot_size, cell.num_slots
    denses = cell.query_dense, cell.key_dense, cell.value_dense
    attention_kernel = tf.concat([dense.kernel.value for dense in denses], 1)
    kernels = [
        attention_kernel,
        cell.gates_from_memory.kernel,
        cell.mlp_hidden_dense.kernel,
        cell.mlp_output_dense.kernel,
    ]
    norms = cell.query_norm, cell.key_norm, cell.value_norm, cell.attention_norm, cell.mlp_norm
    vectors = [weight.value for norm in norms for weight in (norm.gamma, norm.beta)]
    vectors += [cell.mlp_hidden_dense.bias.value, cell.mlp_output_dense.bias.value]

    # x is an affine map of the narrower input, so its keys, values and gates are too.
    input_affine = tf.concat([cell.input_dense.kernel, cell.input_dense.bias[None]], 0)
    attention_affine = input_affine @ attention_kernel[:, width:]
    gate_affine = input_affine @ cell.gates_from_input.kernel
    input_maps = [
        (tf.cast(affine[:-1], dtype), tf.cast(affine[-1] + bias, dtype))
        for affine, bias in ((attention_affine, 0.0), (gate_affine, cell.gates_from_input.bias))
    ]

    def project(inputs: tf.Tensor) -> list[tf.Tensor]:
        return [
            tf.nn.bias_add(tf.cast(inputs, dtype) @ kernel, bias) for kernel, bias in input_maps
        ]

    def advance(
        inputs: Sequence[tf.Tensor], state: tf.Tensor, vectors: tf.Tensor, multiply: Multiply
    ) -> tf.Tensor:
        memory = tf.reshape(state, [-1, width])  # [B * N, W]
        attended = _attend(
            *(memory, multiply(memory, _PROJECTIONS), inputs[0], vectors),
            num_slots=num_slots,
            num_heads=cell.num_heads,
        )
        hidden_bias = tf.cast(vectors[_HIDDEN_BIAS], dtype)
        hidden = tf.nn.relu(tf.nn.bias_add(multiply(attended, _MLP_HIDDEN), hidden_bias))
        memory = _apply_gates(
            *(memory, attended, multiply(hidden, _MLP_OUTPUT), multiply(tf.tanh(memory), _GATES)),
            *(inputs[1], vectors),
            num_slots=num_slots,
        )
        return tf.reshape(memory, [-1, cell.state_size])

    cast_kernels = [tf.cast(tf.convert_to_tensor(kernel), dtype) for kernel in kernels]
    return FunctionalCell(project, advance, cast_kernels, tf.stack(vectors), num_slots)


def _normalize(inputs: tf.Tensor, vectors: tf.Tensor, index: int) -> tf.Tensor:
    return apply_layer_norm(inputs, vectors[index], vectors[index + 1])


@mark_fusable
def _attend(
    memory: tf.Tensor,  # M: [B * N, W]
    from_memory: tf.Tensor,  # M [W_q : W_k : W_v]: [B * N, 3 * W]
    from_input: tf.Tensor,  # x [W_k : W_v]: [B, 2 * W]
    vectors: tf.Tensor,
    *,
    num_slots: int,
    num_heads: int,
) -> tf.Tensor:
    """Computes equation 1, the skip connection and its normalization."""
    width = memory.shape[-1]
    head_size = width // num_heads

    def normalize_heads(projections: tf.Tensor, row_count: int, *norms: int) -> list[tf.Tensor]:
        shape = [-1, head_size] if num_slots == 1 else [-1, row_count, num_heads, head_size]
        return [
            tf.reshape(_normalize(projection, vectors, norm), shape)
            for projection, norm in zip(tf.split(projections, len(norms), 1), norms, strict=True)
        ]

    queries, keys, values = normalize_heads(from_memory, num_slots, _QUERY, _KEY, _VALUE)
    input_key, input_value = normalize_heads(from_input, 1, _KEY, _VALUE)
    if num_slots == 1:  # A softmax over two scores is a sigmoid of their difference.
        difference = tf.reduce_sum(queries * (keys - input_key), -1, keepdims=True)  # [B * H, 1]
        attention = input_value + tf.sigmoid(difference * head_size**-0.5) * (values - input_value)
    else:
        keys, values = tf.concat([keys, input_key], 1), tf.concat([values, input_value], 1)
        weights = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", queries, keys) * head_size**-0.5)
        attention = tf.einsum("bhqk,bkhd->bqhd", weights, values)
    attended = cast_to_float32(memory) + tf.reshape(attention, [-1, width])
    return tf.cast(_normalize(attended, vectors, _ATTENTION), memory.dtype)


@mark_fusable
def _apply_gates(
    memory: tf.Tensor,  # [B * N, W]
    attended: tf.Tensor,
    update: tf.Tensor,  # The MLP's output, without its bias.
    from_memory: tf.Tensor,  # [B * N, 2 * W]
    from_input: tf.Tensor,  # [B, 2 * W]
    vectors: tf.Tensor,
    *,
    num_slots: int,
) -> tf.Tensor:
    """Computes the rest of equation 2."""
    candidate = cast_to_float32(attended) + cast_to_float32(update) + vectors[_OUTPUT_BIAS]
    candidate = _normalize(candidate, vectors, _MLP)
    if num_slots > 1:  # XLA cannot compile the gradient of tf.repeat in a while loop.
        from_input = tf.reshape(tf.concat([from_input] * num_slots, 1), [-1, from_input.shape[-1]])
    gates = cast_to_float32(from_memory) + cast_to_float32(from_input)
    input_gate, forget_gate = tf.split(gates, 2, axis=1)
    retained = tf.sigmoid(forget_gate + 1) * cast_to_float32(memory)
    return tf.cast(tf.sigmoid(input_gate) * tf.tanh(candidate) + retained, memory.dtype)
