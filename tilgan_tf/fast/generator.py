"""`AttentionGenerator.call` without the queries, keys and values."""

import tensorflow as tf

from tilgan_tf.layers.generator import AttentionGenerator


def run_folded_generator(layer: AttentionGenerator, noise: tf.Tensor) -> tf.Tensor:
    """Equals `layer(noise)` in float32.

    A head is wider than a row (d_k > W), so W_q W_k^T and W_v L' are multiplied out first.
    """
    rows = noise @ layer.input_dense.kernel + layer.input_dense.bias
    rows = tf.reshape(rows, [-1, layer.latent_positions, layer.hidden_dim])  # [B, P, W]
    query_key = tf.matmul(layer.query_dense.kernel, layer.key_dense.kernel, transpose_b=True)
    value_output = tf.matmul(layer.value_dense.kernel, layer.output_dense.kernel)  # [I, W, C]
    scores = tf.einsum("bqiw,bkw->bqik", tf.einsum("bqv,ivw->bqiw", rows, query_key), rows)
    attended = tf.einsum("bqik,bkw->bqiw", tf.nn.softmax(scores * layer.key_dim**-0.5), rows)
    return tf.einsum("bqiw,iwc->bqc", attended, value_output) + layer.output_dense.bias
