"""The directory that a server watches: it loads any subdirectory whose name is a number."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from textgan_tf.base.errors import UserError


def validate_export_dir(export_dir: str | Path) -> Path:
    if "://" in str(export_dir):
        raise UserError(f"--export_dir {export_dir} is not local: export here, then upload it.")
    path = Path(export_dir).expanduser()
    if path.exists() and not path.is_dir():
        raise UserError(f"--export_dir {path} is a file: name a directory.")
    if (path / "saved_model.pb").exists():
        raise UserError(f"--export_dir {path} is one version: name the directory above it.")
    return path


def add_version(export_dir: Path, write: Callable[[Path], None]) -> Path:
    """Calls `write` on a hidden directory, then renames that to the next version number."""
    export_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=export_dir) as temporary_directory:
        staged = (
            Path(temporary_directory) / "model"
        )  # Unlike its parent, this is readable by others.
        staged.mkdir()
        write(staged)
        while True:
            version = export_dir / str(_find_newest_version(export_dir) + 1)
            try:
                return staged.rename(version)
            except OSError:
                if not version.exists():  # If it does, another export has just taken the number.
                    raise


def _find_newest_version(export_dir: Path) -> int:
    names = (path.name for path in export_dir.iterdir())
    return max((int(name) for name in names if name.isdecimal()), default=0)
