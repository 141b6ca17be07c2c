"""Loads the run that a command's flags name."""

from typing import TYPE_CHECKING

from textgan_tf import api
from textgan_tf.base.console import log_message
from textgan_tf.base.errors import UserError
from textgan_tf.storage.settings import RunSettings

if TYPE_CHECKING:
    from textgan_tf.run import Run


def load_run(settings: RunSettings) -> "Run":
    if settings.run_dir is None:
        raise UserError("Give --run_dir, the directory of a trained run.")
    run = api.load(settings.run_dir, settings.checkpoint, settings.precision)
    log_message(run.description)
    return run
