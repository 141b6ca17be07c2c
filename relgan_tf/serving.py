"""The signature that a RelGAN export has on request: `score`."""

import tensorflow as tf

from relgan_tf.model import RelGAN
from textgan_tf.base.batch import END, UNKNOWN, Batch
from textgan_tf.decoding.sampler import Sampler
from textgan_tf.serving import status
from textgan_tf.serving.inputs import make_example_label, parse_labels, parse_texts
from textgan_tf.serving.signature import Columns, Signature

_MAX_BATCH_LOGITS = 2**24


def build_score_signature(model: RelGAN, sampler: Sampler) -> Signature:
    def score(text: tf.Tensor, label: tf.Tensor | None = None) -> Columns:
        ids, text_statuses = parse_texts(sampler, text, allow_unknown=True)
        labels, label_statuses = parse_labels(sampler, label, tf.size(text))
        lengths = tf.math.count_nonzero(ids != END, 1, dtype=tf.int32)
        nll, token_counts = model.compute_text_nll(Batch(ids, lengths, labels))
        return status.build_response(
            status.merge_statuses(text_statuses, label_statuses),
            log_likelihood=-nll,
            tokens=tf.cast(token_counts, tf.int32),
            unknown_tokens=tf.math.count_nonzero(ids == UNKNOWN, 1, dtype=tf.int32),
        )

    example = {"text": tf.constant(["warm up"])} | make_example_label(sampler)
    batch_size = max(_MAX_BATCH_LOGITS // (model.shape.positions * model.shape.num_ids), 1)
    return Signature(score, example, batch_size)
