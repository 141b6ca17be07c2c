"""Each row's status. An error would also fail the other callers in a server's batch."""

import tensorflow as tf

OK = "ok"
COPY = "copy"
TOO_LONG = "too_long"
UNKNOWN_TOKEN = "unknown_token"
UNKNOWN_LABEL = "unknown_label"
BAD_LATENT = "bad_latent"


def make_status(has_failed: tf.Tensor, failure: str) -> tf.Tensor:
    return tf.where(has_failed, failure, OK)


def merge_statuses(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Returns each row's first failure, or `OK`."""
    return tf.where(first == OK, second, first)


def clear_failed_rows(column: tf.Tensor, statuses: tf.Tensor) -> tf.Tensor:
    """Replaces each failed row by zeros, or by an empty string."""
    is_ok = tf.reshape(statuses == OK, [-1] + [1] * (column.shape.rank - 1))
    return tf.where(is_ok, column, tf.zeros([], column.dtype))


def build_response(statuses: tf.Tensor, **columns: tf.Tensor) -> dict[str, tf.Tensor]:
    """Returns a signature's outputs, in which a failed row has only its status."""
    cleared = {name: clear_failed_rows(column, statuses) for name, column in columns.items()}
    return cleared | {"status": statuses}
