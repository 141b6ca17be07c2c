"""Writes texts in the formats that the readers parse, and replaces files atomically."""

import contextlib
import gzip
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from textgan_tf.base.errors import UserError
from textgan_tf.data import formats
from textgan_tf.data.readers import normalize_text
from textgan_tf.data.tables import format_table

PARTIAL_FILES = ".*.partial"  # Matches the temporary files that a killed process leaves.


def check_output_format(path: str | Path) -> None:
    """Raises a `UserError` if the suffix of `path` names a format that cannot be written."""
    if description := formats.describe_unsupported_format(Path(path)):
        raise UserError(
            f"Cannot write {path}, which has {description}. "
            "Use the suffix .txt, .csv, .tsv, .jsonl, .json, .smi or .fasta."
        )


def write_texts(
    path: str | Path,
    texts: Sequence[str],
    labels: Sequence[str] | None = None,
    multiline: bool = False,
) -> None:
    """Writes `texts` in the format that the suffix of `path` names.

    Args:
        path: The output file. A final `.gz`, `.bz2` or `.xz` compresses it.
        texts: The texts, which are normalized as the readers normalize them.
        labels: One label for each text. Plain text has no field for them.
        multiline: Whether to keep the line breaks in `texts`.
    """
    check_output_format(path)
    path = Path(path)
    columns = {formats.TEXT_COLUMN: [normalize_text(text, multiline) for text in texts]}
    if labels is not None:
        columns[formats.LABEL_COLUMN] = list(map(normalize_text, labels))
    content = _format_columns(path, columns, multiline).encode()
    if module := formats.COMPRESSION_MODULES.get(path.suffix.lower()):
        # Without a fixed mtime, gzip output would differ between identical commands.
        content = gzip.compress(content, mtime=0) if module is gzip else module.compress(content)
    write_file_atomically(path, content)


def format_plain_text(texts: Iterable[str], multiline: bool) -> str:
    """Returns one text on each line or, with `multiline`, a blank line after each text."""
    if multiline:  # Normalization removes any blank line inside a text.
        return "".join(normalize_text(text, multiline) + "\n\n" for text in texts)
    return "".join(text + "\n" for text in texts)


def write_file_atomically(path: Path, content: bytes) -> None:
    """Writes `content`, creating parent directories. Raises a `UserError` on failure."""
    try:
        # A pipe or a device must not be replaced, nor the file to which /dev/stdout is redirected.
        if (path.exists() and not path.is_file()) or str(path.parent) in ("/dev", "/dev/fd"):
            with path.open("ab") as stream:
                stream.write(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic_writer(target) as file:
            file.write(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


@contextlib.contextmanager
def open_atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Yields a temporary file that replaces `path`, with the same mode, once it is complete."""
    partial_path = path.with_name(PARTIAL_FILES.replace("*", uuid.uuid4().hex))
    try:
        with partial_path.open("wb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial_path)  # Before any private content is written.
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _format_columns(path: Path, columns: dict[str, list[str]], multiline: bool) -> str:
    file_format = formats.get_format(path)
    rows = zip(*columns.values(), strict=True)
    if file_format == "txt":
        return format_plain_text(columns[formats.TEXT_COLUMN], multiline)
    if delimiter := formats.DEFAULT_DELIMITERS.get(file_format):
        return format_table(list(columns), rows, delimiter)
    if file_format in ("json", "jsonl"):
        lines = [
            json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows
        ]
        if file_format == "json":
            return "[\n" + ",\n".join(lines) + "\n]\n"
        return "".join(line + "\n" for line in lines)
    if any(len(text.split()) > 1 for text in columns[formats.TEXT_COLUMN]):
        raise UserError(
            f"Cannot write {path}: the texts contain whitespace, which the {file_format} format "
            "does not allow. Use the suffix .txt or .csv."
        )
    if file_format == "smi":
        return "".join("\t".join(row) + "\n" for row in rows)
    return "".join(
        " ".join([f">sample_{number}", *label]) + f"\n{text}\n"
        for number, (text, *label) in enumerate(rows, 1)
    )
