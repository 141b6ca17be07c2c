"""Numbered .npz files of named float32 arrays.

Each file also contains the run's progress, which maps checkpoint names to file numbers. A save
is therefore one atomic rename, and the newest readable file always describes a complete run.
"""

import io
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from textgan_tf.base.console import log_message
from textgan_tf.base.errors import UserError
from textgan_tf.data.writers import open_atomic_writer
from textgan_tf.storage.migration import WeightMigration, is_weight, migrate_arrays
from textgan_tf.storage.progress import Progress
from textgan_tf.storage.run_directory import RunDirectory

Arrays = dict[str, np.ndarray]

_PROGRESS_KEY = "progress.json"


class _UnreadableFileError(Exception):
    def __init__(self, file: Path) -> None:
        self.file = file


class Checkpoints:
    def __init__(self, directory: RunDirectory, migrate_weights: WeightMigration = dict) -> None:
        self._migrate_weights = migrate_weights
        self._run_dir, self._path = directory.path, directory.checkpoints
        self._reported_files: set[Path] = set()

    def get_next_number(self) -> int:
        return max(self._list_numbers(), default=0) + 1

    def write(
        self, progress: Progress, arrays: Mapping[str, np.ndarray], retained_numbers: set[int]
    ) -> None:
        """Writes the checkpoint `last`, then deletes files that are neither named nor retained."""
        self._path.mkdir(exist_ok=True)
        contents: dict[str, Any] = {_PROGRESS_KEY: np.bytes_(progress.to_json()), **arrays}
        with open_atomic_writer(self._get_file(progress.checkpoints["last"].file)) as file:
            np.savez(file, **contents)
        for number in self._list_numbers() - retained_numbers - progress.file_numbers:
            self._get_file(number).unlink()

    def read(self, name: str, weights_only: bool = False) -> tuple[Progress, Arrays]:
        """Returns the newest progress whose checkpoint `name` is intact, and that checkpoint.

        Raises:
            UserError: If the run has no such checkpoint, or no intact version of it.
        """
        try:
            return self._read_newest(name, weights_only, verify_all=False)
        except _UnreadableFileError as error:
            raise UserError(
                f"Cannot load checkpoint {name}: {error.file} is corrupt or missing. "
                "Restore it from a backup, or select another checkpoint."
            ) from None

    def read_resumable(self) -> tuple[Progress, Arrays]:
        """Returns the newest progress whose checkpoints are all intact, and its `last`."""
        try:
            return self._read_newest("last", weights_only=False, verify_all=True)
        except _UnreadableFileError as error:
            raise UserError(
                f"Cannot resume {self._run_dir}: the checkpoint file {error.file} is corrupt or "
                "missing. Restore it from a backup, or train in a new --run_dir."
            ) from None

    def read_weights(self, number: int) -> Arrays:
        """Returns the weights in a file that `read_resumable` has verified."""
        arrays = self._read_arrays(number, is_weight)
        del arrays[_PROGRESS_KEY]
        return migrate_arrays(arrays, self._migrate_weights)

    def _read_newest(
        self, name: str, weights_only: bool, verify_all: bool
    ) -> tuple[Progress, Arrays]:
        errors: list[_UnreadableFileError] = []
        tried_numbers: set[int] = set()
        # The directory is listed on each iteration, because a trainer may add and delete files.
        while untried_numbers := self._list_numbers() - tried_numbers:
            tried_numbers.add(number := max(untried_numbers))
            try:
                stored = self._read_arrays(number, lambda key: key == _PROGRESS_KEY)
                progress = Progress.from_json(stored[_PROGRESS_KEY].item().decode())
                if name not in progress.checkpoints:
                    if errors:
                        break
                    raise UserError(
                        f"{self._run_dir} has no {name} checkpoint: "
                        f"choose one of {', '.join(progress.checkpoints)}."
                    )
                if verify_all:
                    for other_number in progress.file_numbers - {number}:
                        self._read_arrays(other_number, lambda key: True)
                arrays = self._read_arrays(
                    progress.checkpoints[name].file,
                    lambda key: is_weight(key) or not weights_only,
                )
            except _UnreadableFileError as error:
                errors.append(error)
                continue
            corrupt_files = {error.file for error in errors if error.file.exists()}
            for file in sorted(corrupt_files - self._reported_files):
                log_message(f"{file} is corrupt. Using an earlier checkpoint.")
            self._reported_files |= corrupt_files
            del arrays[_PROGRESS_KEY]
            return progress, migrate_arrays(arrays, self._migrate_weights)
        if errors:
            raise errors[0]
        raise UserError(f"{self._run_dir} has no checkpoint yet: wait for training to save one.")

    def _read_arrays(self, number: int, is_selected: Callable[[str], bool]) -> Arrays:
        arrays = {}
        try:
            with zipfile.ZipFile(self._get_file(number)) as archive:
                for entry in archive.infolist():
                    # `np.savez` writes no entry comments. A comment means that a corrupt length
                    # field has consumed the following entries.
                    if entry.comment:
                        raise zipfile.BadZipFile
                    key = entry.filename.removesuffix(".npy")
                    # `open` verifies the entry's name, and `read` verifies its checksum.
                    with archive.open(entry) as member:
                        if is_selected(key):
                            arrays[key] = np.load(io.BytesIO(member.read()))
                archive.getinfo(f"{_PROGRESS_KEY}.npy")
        except (PermissionError, MemoryError):
            raise
        except Exception:  # The exception type depends on which byte is corrupt.
            raise _UnreadableFileError(self._get_file(number)) from None
        return arrays

    def _list_numbers(self) -> set[int]:
        return {int(file.stem) for file in self._path.glob("*.npz") if file.stem.isdecimal()}

    def _get_file(self, number: int) -> Path:
        return self._path / f"{number:06}.npz"
