"""Prevents an output file from replacing an input, or a file of a run or an export.

Runs and their data are moved and renamed, so recorded paths are not sufficient. A run or an export
is recognized by its marker files, and a run's data by its name and its content.
"""

import contextlib
import filecmp
import fnmatch
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from textgan_tf.base.errors import UserError
from textgan_tf.data import datasets
from textgan_tf.data.columns import ColumnRequest
from textgan_tf.data.lines import (
    decode_lines,
    has_invalid_characters,
    read_content,
    select_encoding,
)
from textgan_tf.data.parsers import parse_records
from textgan_tf.data.read_settings import FORMATS
from textgan_tf.metrics import sample_subset
from textgan_tf.storage.run_directory import RunDirectory

_RUN_MARKERS = ("textgan.lock", "fingerprints.npy")
_RUN_ENTRIES = (
    *("run.json", "progress.json", "tokenizer.json", "subwords.model", "metrics.jsonl"),
    *("samples.txt", "textgan.lock", "*.npy", "*.npz", "checkpoints", "tensorboard"),
)
_EXPORT_MARKERS = ("saved_model.pb",)
_EXPORT_ENTRIES = ("*.pb", "variables", "assets", "assets.extra")
_INSPECTED_TEXTS = 2_000
_MIN_TRAINING_TEXT_SHARE = 0.5


class TrainedRun(Protocol):
    @property
    def run_dir(self) -> Path: ...

    def is_copy(self, texts: Sequence[str]) -> np.ndarray: ...


def check_output_file(
    flag: str, path: str | Path, inputs: Iterable[str | Path] = (), run: TrainedRun | None = None
) -> None:
    """Raises a `UserError` if writing `path` would fail or could lose data.

    Args:
        flag: The name of the flag that gave `path`, for the error message.
        path: The output file, which need not exist.
        inputs: The files that the command reads.
        run: The run that the command has loaded, whose data files are then protected too.
    """
    path = Path(path).expanduser()
    problem = _find_write_obstacle(path) or _find_owner(path)
    if not problem and path.is_file():
        problem = _find_same_input(path, inputs) or (_find_run_data(path, run) if run else None)
    if problem:
        raise UserError(f"--{flag}={path} {problem}. Choose another path.")


def record_output_file(path: str | Path, run: TrainedRun) -> None:
    """Lets a later command replace `path`, a new samples file that resembles the run's data."""
    path = Path(path)
    if path.is_file() and _find_data_by_content(path, run):
        with contextlib.suppress(OSError):  # Without the marker, the user deletes the file instead.
            marker = _get_output_marker(path, run)
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def _find_write_obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "is a directory"
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if nearest != path and not nearest.is_dir():
        return f"is below {nearest}, which is not a directory"
    return None if os.access(nearest, os.W_OK) else f"cannot be written: {nearest} is read-only"


def _find_owner(path: Path) -> str | None:
    """Describes the run or export to which `path` belongs, before or after resolving links."""
    for spelling in (path.absolute(), path.resolve()):
        for entry in (spelling, *spelling.parents):
            if _is_entry_of(entry, _RUN_MARKERS, _RUN_ENTRIES):
                return f"would overwrite a file of the run in {entry.parent}"
            if _is_entry_of(entry, _EXPORT_MARKERS, _EXPORT_ENTRIES):
                return f"would overwrite a file of the export in {entry.parent}"
    return None


def _is_entry_of(entry: Path, markers: Sequence[str], patterns: Sequence[str]) -> bool:
    is_reserved = any(fnmatch.fnmatch(entry.name.lower(), pattern) for pattern in patterns)
    return is_reserved and any((entry.parent / marker).exists() for marker in markers)


def _find_same_input(path: Path, inputs: Iterable[str | Path]) -> str | None:
    for source in (*map(Path, inputs), *datasets.list_data_files()):
        if source.is_file() and path.samefile(source):
            return f"would overwrite the input {source}"
    return None


def _find_run_data(path: Path, run: TrainedRun) -> str | None:
    """Describes `path` if it is a file or the data of `run`, of an ancestor or of a sibling run."""
    run_dir = run.run_dir.resolve()
    for entry in run_dir.iterdir():  # The entry may be a link to `path` or to its directory.
        if _is_entry_of(entry, _RUN_MARKERS, _RUN_ENTRIES) and any(
            each.is_file() and path.samefile(each) for each in (entry, *entry.rglob("*"))
        ):
            return f"would overwrite a file of the run in {run_dir}"
    siblings = [manifest.parent for manifest in run_dir.parent.glob("*/run.json")]
    for directory, settings in _read_lineage(run_dir, *siblings).items():
        for recorded_path in map(Path, (*settings["train_file"], *settings["validation_file"])):
            located_paths = _locate(recorded_path, directory)
            has_its_name = not located_paths and path.name == recorded_path.name
            if has_its_name or any(filecmp.cmp(path, each, False) for each in located_paths):
                return f"would overwrite the input {recorded_path} of the run in {directory}"
    return None if _get_output_marker(path, run).exists() else _find_data_by_content(path, run)


def _find_data_by_content(path: Path, run: TrainedRun) -> str | None:
    """Describes `path` if it may be a renamed training or validation file of `run`."""
    lineage = _read_lineage(run.run_dir.resolve())
    # A run stores no fingerprints by which a validation file could be recognized.
    missing_files = [
        recorded_path
        for directory, settings in lineage.items()
        for recorded_path in settings["validation_file"]
        if not recorded_path.startswith("/dev/") and not _locate(Path(recorded_path), directory)
    ]
    for settings in lineage.values():
        for texts in _parse_in_each_format(path, settings):
            if (
                run.is_copy(sample_subset(texts, _INSPECTED_TEXTS)).mean()
                >= _MIN_TRAINING_TEXT_SHARE
            ):
                return "would overwrite the input of the run: it holds the run's training texts"
            if missing_files:
                return f"exists, and may be the run's missing validation file {missing_files[0]}"
    return None


def _read_lineage(*run_dirs: Path) -> dict[Path, dict[str, Any]]:
    """Returns the settings of each readable run in `run_dirs`, and of its ancestors."""
    lineage: dict[Path, dict[str, Any]] = {}
    pending = list(run_dirs)
    for directory in pending:
        if directory not in lineage:
            with contextlib.suppress(UserError, OSError):
                settings = lineage[directory] = RunDirectory(directory).read_manifest().settings
                if settings["init_from"]:
                    pending += _locate(Path(settings["init_from"]), directory)
    return lineage


def _locate(recorded_path: Path, run_dir: Path) -> list[Path]:
    """Returns `recorded_path` if it exists, and its counterparts if it moved with `run_dir`."""
    parts = recorded_path.parts
    candidates = (base.joinpath(*parts[i:]) for base in run_dir.parents for i in range(len(parts)))
    return list({each.resolve() for each in candidates if os.access(each, os.R_OK)})


def _parse_in_each_format(path: Path, settings: dict[str, Any]) -> Iterator[list[str]]:
    """Yields the texts of `path` under each format that parses it. Its suffix may have changed."""
    try:
        content = read_content(path, limit_line_length=False)
        encoding = select_encoding(content, settings["encoding"])
        lines = decode_lines(content, encoding, path, limit_line_length=False)
    except UserError:
        return
    if content[:14].lower() == b"<!doctype html":  # An earlier report.
        return
    request = ColumnRequest.from_flags(
        settings["text_column"], settings["label_column"], settings.get("columns")
    )
    for file_format in FORMATS:
        with contextlib.suppress(UserError):
            records = parse_records(
                path, lines, file_format, request, bool(settings.get("multiline"))
            )
            if texts := [t for t in records.texts if t.strip() and not has_invalid_characters(t)]:
                yield texts


def _get_output_marker(path: Path, run: TrainedRun) -> Path:
    """Returns the cache entry that marks the content of `path` as samples from `run`."""
    run_digest = RunDirectory(run.run_dir).read_manifest().digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(run_digest.encode()))
    return datasets.get_cache_directory() / "outputs" / digest.hexdigest()
