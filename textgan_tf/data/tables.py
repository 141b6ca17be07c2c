"""Parses and formats CSV and TSV files."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from textgan_tf.base.errors import UserError
from textgan_tf.data.columns import (
    ColumnRequest,
    Records,
    is_common_column_name,
    is_text_column_name,
    make_column_key,
    select_columns,
)
from textgan_tf.data.content_checks import find_table_delimiter
from textgan_tf.data.formats import TEXT_COLUMN
from textgan_tf.data.lines import MAX_FILE_BYTES

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 20
_IGNORED_LINE = re.compile(rf'(sep=)?[\s"{_DELIMITERS}]*')  # Blank, or Excel's delimiter hint.
_HEADERLESS_REMEDY = ", or name the columns in order with --columns if the first row is data"
# A spreadsheet shows a cell as text if it starts with an apostrophe. "-1" is a number.
_FORMULA = re.compile(r"(?![+-][\d.]+$)'*[=+@-]")
# A spreadsheet that splits at another delimiter would start a formula cell here.
_EMBEDDED_FORMULA = re.compile(r"[,;|]\s*[=+@-]")


class _Header(NamedTuple):
    line_index: int  # -1 if the names come from --columns.
    delimiter: str
    names: list[str]

    @property
    def width(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


class _InvalidRowError(Exception):
    """The arguments are the line index and the cause."""


def parse_table(path: Path, lines: list[str], delimiter: str, request: ColumnRequest) -> Records:
    """Returns the requested columns. `delimiter` is preferred if the header fits several."""
    with _lift_field_size_limit():
        header = _find_header(path, lines, delimiter, request)
        text_index, label_index = select_columns(path, header.names, request, _HEADERLESS_REMEDY)
        try:
            rows = _parse_rows(lines, header)
        except _InvalidRowError as error:
            line_index, cause = error.args
            raise UserError(
                f"{path}, line {line_index + 1} is not a valid row ({cause}). Enclose each text "
                "in double quotes, and double the quotes inside it."
            ) from None

    def get_column(index: int) -> list[str]:
        return [_unescape_formula(row[index]) for row in rows]

    labels = None if label_index is None else get_column(label_index)
    return Records(
        get_column(text_index),
        labels,
        header.names,
        header.names[text_index],
        header.line_index >= 0,
    )


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], delimiter: str) -> str:
    """Returns a table in which no spreadsheet evaluates a cell as a formula."""
    output = io.StringIO()
    minimal_writer, quoting_writer = (
        csv.writer(output, delimiter=delimiter, lineterminator="\n", quoting=quoting)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    minimal_writer.writerow(header)
    for row in rows:
        writer = quoting_writer if any(map(_EMBEDDED_FORMULA.search, row)) else minimal_writer
        writer.writerow("'" + cell if _FORMULA.match(cell) else cell for cell in row)
    return output.getvalue()


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


@contextlib.contextmanager
def _lift_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _find_header(path: Path, lines: list[str], delimiter: str, request: ColumnRequest) -> _Header:
    """Returns the header row, which may follow titles. Raises if it cannot be told from data."""
    nonblank_lines = (
        (i, line) for i, line in enumerate(lines) if not _IGNORED_LINE.fullmatch(line)
    )
    # For each line, its cells under each delimiter.
    candidates = [
        [
            _Header(index, each, next(csv.reader([line], delimiter=each, skipinitialspace=True)))
            for each in dict.fromkeys(delimiter + _DELIMITERS)
        ]
        for index, line in itertools.islice(nonblank_lines, _HEADER_SEARCH_LINES)
    ]
    if not candidates:
        return _Header(len(lines), delimiter, [request.text or TEXT_COLUMN, request.label or ""])
    default_rows = [
        next((row for row in splits if len(row.names) > 1), splits[0]) for splits in candidates
    ]
    first_row = default_rows[0]
    is_evident_header = first_row.names == [TEXT_COLUMN] or (
        first_row.width > 1 and all(map(is_common_column_name, first_row.names))
    )
    if request.all_names and not is_evident_header:
        return _make_header(path, candidates[0], list(request.all_names))
    for name in filter(None, (request.text, TEXT_COLUMN, request.label)):
        for index, splits in enumerate(candidates):
            for row in splits:
                if make_column_key(name) in map(make_column_key, row.names) and _follows_titles(
                    row, candidates[:index], is_requested=name == request.text
                ):
                    return row
    for row in default_rows if first_row.width == 1 else ():
        previous_line = lines[row.line_index - 1]
        starts_block = (
            row is first_row
            or _IGNORED_LINE.fullmatch(previous_line)
            or previous_line.startswith("# ")
        )
        if starts_block and row.width == 1 and _is_only_column(row, lines[row.line_index + 1 :]):
            return row
    rows = itertools.chain.from_iterable(candidates)
    is_table = first_row.width > 1 or find_table_delimiter(lines[first_row.line_index + 1 :])
    if is_table and (widest_row := next((row for row in rows if row.width > 1), None)):
        return widest_row
    first_line = lines[first_row.line_index].strip()[:40]
    raise UserError(
        f"{path} starts with {first_line!r}, which may be a header or a text. Pass "
        "the header's name as --text_column, or --columns=text if there is no header."
    )


def _make_header(path: Path, first_row_splits: list[_Header], names: list[str]) -> _Header:
    """Returns the header that --columns gives, with the delimiter that fits the first row."""
    for row in first_row_splits:
        if len(names) in (1, len(row.names), row.width):
            return _Header(-1, row.delimiter, names)
    raise UserError(
        f"--columns={','.join(names)} names {len(names)} columns, but the first row of {path} has "
        f"{max(len(row.names) for row in first_row_splits)}. Name every column."
    )


def _follows_titles(row: _Header, preceding: list[list[_Header]], is_requested: bool) -> bool:
    """Returns whether the `preceding` lines are titles, so that `row` is not a row of data."""
    if not preceding:
        return True
    first_row, previous_row = (max(preceding[i], key=lambda split: split.width) for i in (0, -1))
    follows_blank_line = previous_row.line_index < row.line_index - 1
    if row.width == 1:
        is_below_header = any(map(is_text_column_name, first_row.names))
        return not is_below_header and (follows_blank_line or len(preceding) == 1)
    if all(map(is_common_column_name, filter(None, row.names))):
        return True
    if first_row.width >= row.width and any(map(is_text_column_name, first_row.names)):
        return False
    return is_requested or follows_blank_line or previous_row.width < row.width


def _is_only_column(row: _Header, following_lines: list[str]) -> bool:
    """Returns whether `row`, which has one named cell, is the header of `following_lines`."""
    if len(row.names) == 1:
        return is_text_column_name(row.names[0]) and not find_table_delimiter(following_lines)
    index = next(i for i, name in enumerate(row.names) if name.strip())
    rows = csv.reader(following_lines[:_HEADER_SEARCH_LINES], delimiter=row.delimiter)
    unnamed_cells = [cell.strip() for cells in rows for cell in cells[:index] + cells[index + 1 :]]
    if any(unnamed_cells):  # pandas and R leave the column of row numbers unnamed.
        return index == 1 and all(cell.isdigit() for cell in unnamed_cells if cell)
    return is_text_column_name(row.names[index])


def _parse_rows(lines: list[str], header: _Header) -> list[list[str]]:
    try:
        return list(_iterate_rows(lines, header, quoted=True))
    except _InvalidRowError:
        if header.delimiter != "\t":
            raise
    # TSV has no standard quoting, so quotes that are not valid as quoting belong to the texts.
    return list(_iterate_rows(lines, header, quoted=False))


def _iterate_rows(lines: list[str], header: _Header, quoted: bool) -> Iterator[list[str]]:
    """Yields the rows below `header`, padded to its length."""
    start = body_start = header.line_index + 1
    column_count = len(header.names)
    reader = csv.reader(
        (line + "\n" for line in itertools.islice(lines, start, None)),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for row in reader:
            end = body_start + reader.line_num
            if end - start > 1 and _are_complete_rows(lines[start:end], header):
                raise csv.Error(f"its quote is closed only on line {end}")
            if any(row[column_count:]):
                if column_count > 1:
                    raise csv.Error(f"{len(row)} cells for {column_count} columns")
                row = [lines[start]]  # With one column, the whole line is the text.
            row += [""] * (column_count - len(row))
            if row != header.names or column_count == 1:  # Concatenated files repeat the header.
                yield row
            start = end
    except csv.Error as error:
        raise _InvalidRowError(start, error) from None


def _are_complete_rows(lines: list[str], header: _Header) -> bool:
    """Returns whether the lines of one parsed row are rows that two stray quotes have joined."""
    delimiter_count = len(header.names) - 1
    if not delimiter_count:
        return False
    if header.delimiter == "\t":
        return min(lines[0].count("\t"), lines[-1].count("\t")) >= delimiter_count
    unspaced_delimiter = re.compile(re.escape(header.delimiter) + r"\S")
    return len(lines) > 2 and all(
        len(unspaced_delimiter.findall(line)) == delimiter_count for line in lines
    )
