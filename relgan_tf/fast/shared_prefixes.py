"""Decodes each distinct prefix of a batch once. Many texts begin with the same few tokens."""

from typing import Any

import tensorflow as tf

from textgan_tf.decoding.loop import Decoder


def share_prefixes(decoder: Decoder, labels: tf.Tensor, num_ids: int) -> Decoder:
    """Returns an equivalent of `decoder`, whose initial state must depend only on `labels`."""

    def run_step(tokens: tf.Tensor, state: Any, position: tf.Tensor) -> tuple[tf.Tensor, Any]:
        prefix_ids, decoder_state = state
        keys = tf.cast(prefix_ids, tf.int64) * num_ids + tf.cast(tokens, tf.int64)
        distinct_keys, prefix_ids = tf.unique(keys)
        row_indices = tf.math.unsorted_segment_max(
            tf.range(tf.size(keys)), prefix_ids, tf.size(distinct_keys)
        )
        tokens, decoder_state = _gather_rows((tokens, decoder_state), row_indices)
        results = decoder.step(tokens, decoder_state, position)
        logits, decoder_state = _gather_rows(results, prefix_ids)
        return logits, (prefix_ids, decoder_state)

    return Decoder((labels, decoder.initial_state), run_step)


def _gather_rows(tensors: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda rows: tf.gather(rows, indices), tensors)
