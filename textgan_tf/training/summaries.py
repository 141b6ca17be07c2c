"""Writes the training logs: TensorBoard events and metrics.jsonl."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf
from tensorboard.plugins.hparams.api import hparams_pb
from tensorboard.summary.v1 import scalar_pb, text_pb

from textgan_tf.storage.progress import Progress
from textgan_tf.storage.run_directory import RunDirectory

_EVENT_FILE_PATTERN = "events.out.tfevents.*"


class SummaryWriter:
    """Writes event records, because `tf.summary` cannot discard unsaved steps on a restart."""

    def __init__(
        self, directory: RunDirectory, progress: Progress, hparams: Mapping[str, Any]
    ) -> None:
        """Discards everything that was logged after the checkpoint that `progress` belongs to."""
        self._progress, self._history = progress, directory.history
        self._history.touch()
        os.truncate(self._history, min(progress.history_bytes, self.history_bytes))
        directory.events.mkdir(exist_ok=True)
        if not progress.checkpoints:
            for file in directory.events.glob(_EVENT_FILE_PATTERN):
                file.unlink()
        self._event_file = directory.events / _EVENT_FILE_PATTERN.replace("*", f"{time.time():.6f}")
        self._record_writer: tf.io.TFRecordWriter | None = None
        values = {k: v if isinstance(v, int | float) else str(v) for k, v in hparams.items()}
        # TensorBoard discards earlier events at or after the step of every START but the first.
        start = tf.compat.v1.Event(step=progress.global_step + 1, session_log={"status": "START"})
        version = tf.compat.v1.Event(file_version="brain.Event:2")
        self._write_events([version, start, _make_event(hparams_pb(values), step=0)])

    @property
    def history_bytes(self) -> int:
        return self._history.stat().st_size

    def write(self, group: str, report: Mapping[str, Any]) -> None:
        """Logs scalars and lists of texts at the run's current step."""
        row = {key: getattr(self._progress, key) for key in ("phase", "step", "global_step")}
        events = []
        for name, value in report.items():
            tag = f"{group}/{name}"
            if isinstance(value, list):
                summary = text_pb(tag, format_code_block(value))
            else:
                summary, row[tag] = scalar_pb(tag, value), value
            summary.value[0].tag = tag  # These functions append a suffix.
            events.append(_make_event(summary, row["global_step"]))
        self._write_events(events)
        with self._history.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def _write_events(self, events: Iterable[tf.compat.v1.Event]) -> None:
        try:
            if self._record_writer is None:
                self._record_writer = tf.io.TFRecordWriter(os.fspath(self._event_file))
            for event in events:
                event.wall_time = time.time()
                self._record_writer.write(event.SerializeToString())
            self._record_writer.flush()
        except tf.errors.OpError as error:  # A full disk raises ResourceExhaustedError.
            raise OSError(error.message) from None


def format_code_block(texts: list[str]) -> str:
    """Returns one indented line for each text, which TensorBoard's Markdown renders verbatim."""
    return "\n".join("    " + re.sub(r"\s", " ", text) for text in texts)


def _make_event(summary: Any, step: int) -> tf.compat.v1.Event:
    event = tf.compat.v1.Event(step=step)
    event.summary.ParseFromString(summary.SerializeToString())  # TensorBoard has its own classes.
    return event
