"""The signatures that only a TILGAN export has: `encode` and `decode`."""

import tensorflow as tf

from textgan_tf.decoding.sampler import Sampler, decode_texts
from textgan_tf.serving import status
from textgan_tf.serving.copy_guard import GraphCopyGuard
from textgan_tf.serving.inputs import make_example_label, parse_labels, parse_texts
from textgan_tf.serving.signature import Columns, Signature
from tilgan_tf.model import TILGAN

# The encoder's values lie within 1 of zero. This bound only keeps the arithmetic finite.
_MAX_LATENT_VALUE = 1e4
_MAX_ATTENTION_SCORES = 2**22  # Pairs of positions in a batch, for each head.


def get_encoder_batch_size(sampler: Sampler) -> int:
    """Bounds the encoder's memory, which is quadratic in the length."""
    return min(
        max(_MAX_ATTENTION_SCORES // sampler.model.shape.positions**2, 1), sampler.batch_size
    )


def build_latent_signatures(
    model: TILGAN, sampler: Sampler, guard: GraphCopyGuard
) -> dict[str, Signature]:
    def encode(text: tf.Tensor) -> Columns:
        ids, statuses = parse_texts(sampler, text)
        return status.build_response(statuses, latent=model.encode(ids))

    def decode(latent: tf.Tensor, label: tf.Tensor | None = None) -> Columns:
        labels, label_statuses = parse_labels(sampler, label, tf.shape(latent)[0])
        is_in_range = tf.reduce_all(tf.abs(latent) <= _MAX_LATENT_VALUE, [1, 2])
        statuses = status.make_status(~is_in_range, status.BAD_LATENT)
        statuses = status.merge_statuses(statuses, label_statuses)
        decoded = model.decode_greedily(status.clear_failed_rows(latent, statuses), labels)
        texts = decode_texts(sampler.tokenizer, decoded)
        # A greedy decoder has nothing to draw again.
        copy_statuses = status.make_status(guard.find_copies(texts), status.COPY)
        return status.build_response(status.merge_statuses(statuses, copy_statuses), text=texts)

    example_text = {"text": tf.constant(["warm up"])}
    example_latent = {"latent": tf.zeros([1, *model.latent_shape])} | make_example_label(sampler)
    return {
        "encode": Signature(encode, example_text, get_encoder_batch_size(sampler)),
        "decode": Signature(decode, example_latent, sampler.batch_size),
    }
