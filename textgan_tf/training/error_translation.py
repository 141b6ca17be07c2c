"""Converts disk, memory and network failures to one-line errors."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from textgan_tf.base.errors import UserError

_CONNECTION_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@contextlib.contextmanager
def translate_errors(run_dir: Path, is_multi_worker: bool) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Training in {run_dir} stopped: {error.strerror or error}. Earlier checkpoints are "
            "intact. Fix the cause and run the same command."
        ) from None
    except (MemoryError, tf.errors.ResourceExhaustedError):
        raise UserError(
            "Training ran out of memory: use a new --run_dir with a lower --batch_size, "
            "--max_length or --vocab_size, or with a smaller model."
        ) from None
    except _CONNECTION_ERRORS:
        if not is_multi_worker:
            raise
        raise UserError(
            "Another worker has stopped or is unreachable. Restart all workers with the same "
            "command to continue from the last checkpoint."
        ) from None
