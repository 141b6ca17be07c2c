"""Parses a request's strings in graph code, with a status for each row."""

import tensorflow as tf

from textgan_tf.base.batch import END, UNKNOWN, TextShape
from textgan_tf.decoding.sampler import ANY_LABEL, Sampler
from textgan_tf.serving import status
from textgan_tf.serving.signature import Columns


def get_max_bytes(shape: TextShape) -> int:
    """Returns the length above which a string is rejected before it is tokenized."""
    return 1024 + 16 * shape.max_length


def parse_texts(
    sampler: Sampler, texts: tf.Tensor, allow_unknown: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """string[B] to ids [B, positions], padded with END, and the statuses."""
    shape = sampler.model.shape
    too_long = tf.strings.length(texts) > get_max_bytes(shape)
    tokens = sampler.tokenizer.encode(tf.where(too_long, "", texts))
    ids = tokens.to_tensor(END, shape=[None, shape.positions])
    has_unknown = tf.reduce_any(ids == UNKNOWN, 1) & (not allow_unknown)
    statuses = _make_text_statuses(
        too_long | (tokens.row_lengths() > shape.max_length), has_unknown
    )
    return status.clear_failed_rows(ids, statuses), statuses


def validate_prefixes(sampler: Sampler, texts: tf.Tensor) -> tf.Tensor:
    """string[B] to the statuses."""
    shape = sampler.model.shape
    too_long = tf.strings.length(texts) > get_max_bytes(shape)
    prefixes = sampler.split_prefixes(tf.where(too_long, "", texts))
    too_long |= prefixes.token_counts >= shape.max_length
    return _make_text_statuses(too_long, ~prefixes.is_known)


def parse_labels(
    sampler: Sampler, labels: tf.Tensor | None, row_count: tf.Tensor, allow_any: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """string[B] to ids and statuses. A model without labels has no such input, and gets zeros."""
    if labels is None:
        return tf.zeros([row_count], tf.int32), tf.fill([row_count], status.OK)
    matches = labels[:, None] == sampler.label_names
    ids, is_known = tf.argmax(matches, 1, tf.int32), tf.reduce_any(matches, 1)
    if allow_any:
        ids, is_known = tf.where(labels == "", ANY_LABEL, ids), is_known | (labels == "")
    return ids, status.make_status(~is_known, status.UNKNOWN_LABEL)


def make_example_label(sampler: Sampler) -> Columns:
    """Empty for a model without labels, whose signatures then lack that input."""
    return {"label": tf.constant(sampler.label_names[:1])} if sampler.label_names else {}


def _make_text_statuses(too_long: tf.Tensor, has_unknown: tf.Tensor) -> tf.Tensor:
    return status.merge_statuses(
        status.make_status(too_long, status.TOO_LONG),
        status.make_status(has_unknown, status.UNKNOWN_TOKEN),
    )
