"""Reads a file or pipe, which may be compressed, and decodes it into lines."""

import codecs
import lzma
import re
import zlib
from pathlib import Path
from typing import IO

from textgan_tf.base.errors import UserError
from textgan_tf.data.formats import COMPRESSION_MODULES

MAX_LINE_CHARACTERS = 1_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_FILE_LINES = 10_000_000

_CHUNK_BYTES = 4 * (MAX_LINE_CHARACTERS + 1)  # No character takes more than 4 bytes.
_COMPRESSION_SIGNATURES = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh\d1AY&SY", ".xz": rb"\xfd7zXZ\0"}
_BINARY_SIGNATURES = {
    "a ZIP archive or an Office document": rb"PK\x03\x04",
    "an Office document": rb"\xd0\xcf\x11\xe0",
    "a Parquet file": rb"PAR1\x15",
    "a PDF document": rb"%PDF-\d",
    "an SQLite database": rb"SQLite format 3\0",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a tar archive": rb"(?s).{256}\0ustar",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


def has_invalid_characters(text: str) -> bool:
    """Returns whether `text` contains a NUL or an unpaired surrogate."""
    return "\0" in text or (not text.isascii() and _SURROGATE.search(text) is not None)


def read_content(path: Path, limit_line_length: bool = True) -> bytes:
    """Returns the decompressed bytes of `path`, and stops reading as soon as a limit is passed."""
    try:
        with path.open("rb") as file:
            for suffix, signature in _COMPRESSION_SIGNATURES.items():
                if re.match(signature, file.peek()):
                    return _decompress(file, suffix, path, limit_line_length)
            return _read_chunks(file, path, limit_line_length)
    except IsADirectoryError:
        raise UserError(f"{path} is a directory. Pass the files in it instead.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def select_encoding(content: bytes, encoding: str) -> str:
    """Returns `encoding`, or `utf-8` for UTF-8 `content` that `encoding` would garble."""
    try:
        extends_ascii = "\n".encode(encoding) == b"\n"
    except (LookupError, UnicodeError):
        raise UserError(
            f"--encoding={encoding} is not a text encoding. Try utf-8, utf-16 or cp1252."
        ) from None
    if codecs.lookup(encoding).name.startswith("utf-8") or (extends_ascii and content.isascii()):
        return encoding
    return "utf-8" if _is_utf8(content) else encoding


def decode_lines(
    content: bytes, encoding: str, path: Path, limit_line_length: bool = True
) -> list[str]:
    """Returns the lines of `content`, without line terminators and byte order marks."""
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        preceding = content[: error.start].decode(encoding, "replace")
        raise UserError(
            f"{path}, line {len(_split_lines(preceding))} is not valid {encoding}. Pass the "
            "file's encoding as --encoding, such as cp1252 or utf-16, or save the file as UTF-8."
        ) from None
    if "\0" in text:
        line_number = len(_split_lines(text[: text.index("\0")]))
        raise UserError(
            f"{path}, line {line_number} contains a NUL byte, so the file is binary or not "
            f"{encoding}. Save it as UTF-8 text, or pass --encoding=utf-16-le if it is UTF-16."
        )
    if not codecs.lookup(encoding).name.startswith("utf"):
        _check_single_encoding(content, encoding, path)
    lines = _split_lines(text.replace("\ufeff", ""))
    if limit_line_length and len(longest := max(lines, key=len)) > MAX_LINE_CHARACTERS:
        raise _make_line_length_error(path, lines.index(longest) + 1)
    return lines if lines[-1] else lines[:-1]


def _decompress(file: IO[bytes], suffix: str, path: Path, limit_line_length: bool) -> bytes:
    try:
        with COMPRESSION_MODULES[suffix].open(file) as stream:
            return _read_chunks(stream, path, limit_line_length)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        raise UserError(f"{path} is a corrupt {suffix} file. Copy or compress it again.") from None


def _read_chunks(stream: IO[bytes], path: Path, limit_line_length: bool) -> bytes:
    chunks: list[bytes] = []
    byte_count = line_count = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if not chunks:
            _check_file_signature(chunk, path)
        break_count = max(chunk.count(b"\n"), chunk.count(b"\r"))
        if limit_line_length and not break_count and len(chunk) == _CHUNK_BYTES:
            raise _make_line_length_error(path, line_count + 1)
        chunks.append(chunk)
        byte_count += len(chunk)
        line_count += break_count
        if byte_count > MAX_FILE_BYTES or line_count > MAX_FILE_LINES:
            raise UserError(
                f"{path} exceeds {MAX_FILE_LINES:,} lines or {MAX_FILE_BYTES:,} bytes. "
                "Use a subset of it."
            )
    return b"".join(chunks)


def _check_file_signature(first_chunk: bytes, path: Path) -> None:
    if first_chunk.startswith(b"version https://git-lfs.github.com/spec/"):
        raise UserError(f"{path} is a Git LFS pointer. Run `git lfs pull` to download the data.")
    for description, signature in _BINARY_SIGNATURES.items():
        if re.match(signature, first_chunk):
            raise UserError(
                f"{path} is {description}. Extract its texts to plain text, CSV or JSON Lines."
            )


def _check_single_encoding(content: bytes, encoding: str, path: Path) -> None:
    """Rejects a UTF-8 file that has a few invalid lines, because `encoding` would garble it."""
    is_utf8 = {
        line_number: _is_utf8(line)
        for line_number, line in enumerate(content.splitlines(), 1)
        if not line.isascii()
    }
    if 2 * sum(is_utf8.values()) >= len(is_utf8) > 0:
        raise UserError(
            f"{path} mixes encodings: line {max(is_utf8, key=is_utf8.__getitem__)} is UTF-8, which "
            f"--encoding={encoding} would garble, and line {min(is_utf8, key=is_utf8.__getitem__)} "
            "is not. Convert all of its lines to UTF-8."
        )


def _is_utf8(content: bytes) -> bool:
    """A NUL byte indicates UTF-16 or UTF-32, although it is valid UTF-8."""
    return not has_invalid_characters(content.decode(errors="surrogateescape"))


def _split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, splits only at CR, LF and CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _make_line_length_error(path: Path, line_number: int) -> UserError:
    return UserError(
        f"{path}, line {line_number} exceeds {MAX_LINE_CHARACTERS:,} characters. "
        "Put one short text on each line."
    )
