"""Rejects a file whose content contradicts its suffix. Content never selects a format."""

import collections
import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from textgan_tf.base.errors import UserError
from textgan_tf.data.columns import format_columns, is_common_column_name

_HEAD_LINES = 200
_HEAD_LINE_CHARACTERS = 10_000
_MIN_TABLE_ROW_SHARE = 0.8
_MIN_ROWS_PER_LABEL = 4
_MIN_HEADERLESS_ROWS = 8

_JSON_KEY = r'"[^"\n]*"\s*:'
# The description, the formats that parse it, and a pattern for the first non-blank lines.
_SIGNATURES = (
    ("JSON Lines", ("jsonl", "json"), rf"\{{\s*{_JSON_KEY}.*\}}\n(\{{|\Z)"),
    ("JSON", ("json", "jsonl"), rf'(\[\s*)?\{{\s*{_JSON_KEY}|\[\n"|\[".*",.*"\]\n\Z'),
    ("FASTA", ("fasta",), r"(;.*\n)*(>.*\n([A-Z*-]+\n|[A-Za-z*-]{10,}\n)+){2,}(>|\Z)"),
    ("FASTQ", (), r"@.*\n[A-Za-z]+\n\+.*\n"),
    (
        "JavaScript",
        (),
        rf'((export|const|var|let) )*[\w.$]+ ?= ?(\[\s*"|(\[\s*)?\{{\s*{_JSON_KEY})',
    ),
    ("HTML", (), r"(?i)<!doctype html|<html[\s>]"),
    ("XML", (), r"<\?xml\s|<!DOCTYPE\s|<[\w:-]+(\s[^<>]*)?>\n<[\w:-]+[\s>/]"),
    ("RTF", (), r"\{\\rtf\d"),
    ("SRT or WebVTT subtitles", (), r"WEBVTT\b|(\d+\n)?[\d:]+[,.]\d+ --> \d"),
    ("a Markdown code block", (), r"```\w*\n"),
)
_COLUMN_NAME = re.compile(r"([A-Za-z_][\w .()#?/-]{0,30})?")
_SINGLE_COLUMN_HEADERS = ("text", "sentence", "caption", "message", "name", "smiles", "sequence")


def check_content(path: Path, lines: Sequence[str], file_format: str) -> None:
    """Raises a `UserError` if `lines` evidently have another format than `file_format`."""
    head = _get_head(lines)
    text = "\n".join(head) + "\n"
    override = f"or --format={file_format} to read it as it is"
    for description, formats, pattern in _SIGNATURES:
        if file_format not in formats and re.match(pattern, text):
            remedy = (
                f"Pass --format={formats[0]},"
                if formats
                else "Extract its texts to plain text, CSV or JSON Lines,"
            )
            raise UserError(f"{path} appears to be {description}. {remedy} {override}.")
    if file_format == "txt" and head and head[0].casefold() in _SINGLE_COLUMN_HEADERS:
        raise UserError(
            f"{path} appears to start with the header {head[0]!r}. Pass --format=csv, {override}."
        )
    if file_format == "txt" and (delimiter := find_table_delimiter(head)):
        table_format = "tsv" if delimiter == "\t" else "csv"
        first_row = next(row for row in _split_rows(head, delimiter) if len(row) > 1)
        raise UserError(
            f"{path} appears to be a table whose first row is {format_columns(first_row)}. Pass "
            f"--format={table_format} with --text_column=NAME if that row is a header, or with "
            "--columns to name the columns in order (such as --columns=label,text) if it is not. "
            "--format=txt reads whole lines."
        )


def find_table_delimiter(lines: Sequence[str]) -> str | None:
    """Returns the delimiter of `lines` if they have the structure of a table."""
    head = _get_head(lines)
    if len(head) < 2:
        return None
    if _is_tab_separated(head):
        return "\t"
    for delimiter in ",;|":
        rows = _split_rows(head, delimiter)
        if _has_header(rows) or _has_key_column(rows, 0) or _has_key_column(rows, -1):
            return delimiter
    return None


def _get_head(lines: Sequence[str]) -> list[str]:
    nonblank_lines = filter(None, map(str.strip, lines))
    return [line[:_HEAD_LINE_CHARACTERS] for line in itertools.islice(nonblank_lines, _HEAD_LINES)]


def _split_rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    if delimiter == "\t":
        return [line.split("\t") for line in lines]
    return [next(csv.reader([line], delimiter=delimiter)) for line in lines]


def _is_tab_separated(lines: Sequence[str]) -> bool:
    rows = _split_rows(lines, "\t")
    if _has_header(rows) and any(map(is_common_column_name, rows[0])):
        return True
    # Tabs in place of all spaces separate words, even if each sentence has as many.
    only_words = not any(re.search(r"[ \d]", line) for line in lines)
    width = _get_common_width(rows)
    return width == 2 or (width > 2 and not only_words)


def _get_common_width(rows: Sequence[list[str]]) -> int:
    """Returns the cell count that most rows share, or 0 if the rows vary."""
    ((width, row_count),) = collections.Counter(map(len, rows)).most_common(1)
    return width if row_count >= _MIN_TABLE_ROW_SHARE * len(rows) else 0


def _has_header(rows: Sequence[list[str]]) -> bool:
    """Returns whether the first row consists of column names for the other rows."""
    header = rows[0]
    if len(header) > 1 and all(map(is_common_column_name, header)):
        return sum(len(row) > 1 for row in rows) > len(rows) / 2
    return 1 < len(header) == _get_common_width(rows) and all(map(_COLUMN_NAME.fullmatch, header))


def _has_key_column(rows: Sequence[list[str]], index: int) -> bool:
    """Returns whether the first or last cell of nearly every row is a label or a number."""
    keys = [
        row[index]
        for row in rows
        # In prose a space follows a comma, unless the comma separates thousands.
        if len(row) > 1
        and re.fullmatch(r"[\w-]+(\.\d+)?", row[index], re.ASCII)
        and not re.match(r"\s|\d{3}\b", row[index or 1])
    ]
    if len(keys) < max(_MIN_HEADERLESS_ROWS, 0.95 * len(rows)):
        return False
    return len(set(keys)) * _MIN_ROWS_PER_LABEL <= len(keys) or all(map(str.isdigit, keys[1:]))
