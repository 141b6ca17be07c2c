"""Runs a command: parses flags into settings, calls it, and reports a failure in one line."""

import dataclasses
import errno
import io
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from textgan_tf.base.console import redirect_to_devnull
from textgan_tf.base.errors import UserError
from textgan_tf.base.flags import define_flags, define_preset_flag, parse_flags
from textgan_tf.base.settings import Settings
from textgan_tf.base.startup import configure_garbage_collector
from textgan_tf.training.settings import TrainSettings

_HELP_FLAGS = frozenset({"-h", "--help", "--helpfull", "--helpshort"})
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUT_OF_MEMORY = (
    "Out of memory. Use fewer or shorter texts or samples, or a machine with more memory."
)


def run_command(action: Callable[..., None], *classes: type[Settings], doc: str | None) -> None:
    """Calls `action` with one instance of each of `classes`, built from the command line.

    Args:
        action: The body of the command.
        *classes: The settings classes, whose fields become the flags.
        doc: The description that --help prints.
    """
    configure_garbage_collector()
    flag_values = define_flags(classes)
    for cls in classes:
        if issubclass(cls, TrainSettings):
            define_preset_flag(flag_values, cls.model_name)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Texts are UTF-8 in every locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if _HELP_FLAGS & set(sys.argv[1:]):
            print(_format_help(flag_values, doc or ""))
        else:
            explicit_values = parse_flags(flag_values, sys.argv[1:])
            action(*(_build_settings(cls, explicit_values) for cls in classes))
        sys.stdout.flush()
    except BrokenPipeError:  # The consumer of standard output, such as `head`, has exited.
        redirect_to_devnull(sys.stdout)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if not (message := _describe_error(error)):
            raise
        try:
            sys.stdout.flush()
        except OSError:  # Otherwise the flush at exit would print a second error.
            redirect_to_devnull(sys.stdout)
        sys.exit(f"Error: {message}")


def _describe_error(error: Exception) -> str | None:
    """Returns one line for a failure caused by the input or the machine, and None for a bug."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return _OUT_OF_MEMORY
    if isinstance(error, OSError):
        location = f"{error.filename}: " if error.filename else ""
        return f"{location}{error.strerror or error}."
    # If TensorFlow has not been imported, it cannot have raised the error.
    if tensorflow := sys.modules.get("tensorflow"):
        # TensorFlow reports a failed write under several exception types, with errno's text.
        for cause in map(os.strerror, _WRITE_ERRORS):
            if cause in str(error):
                return f"Cannot write the output: {cause}. Free some space, or choose another path."
        if isinstance(error, tensorflow.errors.ResourceExhaustedError):
            return _OUT_OF_MEMORY
    return None


def _build_settings(cls: type[Settings], explicit_values: dict[str, Any]) -> Settings:
    names = {field.name for field in dataclasses.fields(cls)}
    values = {name: value for name, value in explicit_values.items() if name in names}
    if not issubclass(cls, TrainSettings):
        return cls(**values)
    if "dataset" in values and "train_file" in values:
        raise UserError("--dataset and --train_file both name the training texts: give one.")
    if "preset" in explicit_values:
        return cls.from_preset(explicit_values["preset"], **values)
    return cls(**values)


def _format_help(flag_values: flags.FlagValues, doc: str) -> str:
    listing = flag_values.get_help().split("\n", 2)[2].split("\nabsl.flags:")[0]
    usage = f"usage: {Path(sys.argv[0]).name} [--flagfile=FILE] [flags]"
    return f"{usage}\n\n{doc.strip()}\n\n{listing}"
