import dataclasses
import errno
import os
import subprocess
import sys

import pytest
import tensorflow as tf

from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli import command


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExampleSettings(Settings):
    label: str | None = setting(None, "A string.")
    rate: float = setting(0.5, "A number.")
    novel: bool = setting(False, "A boolean.")
    train_file: tuple[str, ...] = setting((), "A repeatable flag.")


@pytest.fixture
def parse_arguments(monkeypatch):
    def parse(*arguments):
        results = []
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        command.run_command(results.append, ExampleSettings, doc="")
        return results[0]

    return parse


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--label=a", "--label=b"], "--label takes one value, but is given as 'a' and 'b'"),
        (["--label", "a", "--novel", "-label", "b"], "--label takes one value"),
        (["--novel", "--nonovel"], "--novel takes one value"),
        (["--rate=nan"], "--rate must be finite"),
        (["--nonovel=1"], "does not take an argument"),
        (["--lable=a"], "Did you mean: label"),
        (["a"], "belongs to no flag"),
    ],
)
def test_invalid_command_line_is_rejected(parse_arguments, arguments, message):
    with pytest.raises(SystemExit, match=message):
        parse_arguments(*arguments)


def test_equal_values_and_repeatable_flags_are_accepted(parse_arguments):
    arguments = "--rate=1 --rate=1.0 --train_file=a --train_file=b --label --rate=2"
    expected = ExampleSettings(rate=1, train_file=("a", "b"), label="--rate=2")
    assert parse_arguments(*arguments.split()) == expected


def test_later_value_wins_around_a_flagfile(parse_arguments, tmp_path):
    flagfile = tmp_path / "a.flags"
    flagfile.write_text("--label=first\n--label=file\n")
    assert parse_arguments("--label=line", f"--flagfile={flagfile}").label == "file"
    assert parse_arguments("--flagfile", flagfile, "--label=line").label == "line"


def run_raising_command(error, monkeypatch):
    def raise_error():
        raise error

    monkeypatch.setattr(sys, "argv", ["command"])
    command.run_command(raise_error, doc="")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "Out of memory"),
        (tf.errors.ResourceExhaustedError(None, None, "OOM when\nallocating"), "Out of memory"),
        (tf.errors.ResourceExhaustedError(None, None, "a; No space left on device"), "No space"),
        (tf.errors.UnknownError(None, None, "Graph error:\na; File too large"), "too large"),
        (OSError(errno.ENOSPC, "No space left on device", "a.txt"), "a.txt: No space"),
    ],
)
def test_resource_error_is_one_line(error, message, monkeypatch):
    with pytest.raises(SystemExit, match=message) as system_exit:
        run_raising_command(error, monkeypatch)
    assert "\n" not in system_exit.value.code


def test_unexpected_error_keeps_its_traceback(monkeypatch):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run_raising_command(tf.errors.InvalidArgumentError(None, None, "shape"), monkeypatch)


def test_file_that_user_code_leaves_open_is_flushed_at_exit(tmp_path):
    (tmp_path / "reward.py").write_text(
        "log = open('log.txt', 'w')\ndef score(): log.write('scored')"
    )
    code = """
import gc
from textgan_tf.base import startup
from textgan_tf.cli.command import run_command
def action():
    startup._import_tensorflow_silently = lambda: None
    startup.import_tensorflow()
    import reward
    reward.score()
    assert gc.get_freeze_count() > 1000
run_command(action, doc="")
"""
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "log.txt").read_text() == "scored"


def test_help_does_not_import_tensorflow():
    code = "import sys, textgan_tf.cli.sample as s; s.main(); print('tensorflow' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert "--output_file" in output
    assert output.endswith("False\n")
