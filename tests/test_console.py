import io
import os
import sys
from pathlib import Path

from textgan_tf.base import console


def run_progress_bar():
    with console.create_progress_bar("pretrain", 1, 3) as bar:
        bar.update(2)
        bar.set_postfix({"validation nll": "1.500"}, refresh=False)


def test_progress_without_terminal_logs_lines(capsys):
    run_progress_bar()
    first, last, end = capsys.readouterr().err.split("\n")
    assert first.startswith("pretrain: 1 of 3 steps in")
    assert last.startswith("pretrain: 3 of 3 steps in")
    assert last.endswith("left, validation nll=1.500")
    assert end == ""


def test_progress_on_terminal_draws_bar(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    run_progress_bar()
    assert "\rpretrain: 100%|" in terminal.getvalue()


def test_log_message_ignores_broken_pipe(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering=1) as log, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", log)
        console.log_message("The pipe has no reader.")
        run_progress_bar()
        assert os.path.samestat(os.fstat(writer), Path(os.devnull).stat())
