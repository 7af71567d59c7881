"""The rows of a text file, and the columns of a Parquet file."""

import codecs
import csv
import io
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.header import Merge, Record, column_names, find_header, whole_header
from mt_bench.tables.limits import most_rows, require_size
from mt_bench.tables.options import ReadingOptions

HEAD = 100  # the rows that are searched for the header
_SEPARATORS = "\t;,|"  # a tie goes to the first, as commas also stand inside numbers
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)  # a first line for Excel
_HEAD_BYTES = 1 << 20
_MOST_LINES_A_ROW = 4  # at the limit of rows; blank lines take memory too
_ENCODINGS = ["utf-8", "cp1252"]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # undecodable text gets our own message


@dataclass(frozen=True)
class TextForm:
    """How a text file is written. `start` is what stands before the table: a byte-order mark, Excel's sep= line."""

    separator: str = ","
    encoding: str = "utf-8"
    start: str = ""
    newline: str = "\n"


def decode(data: bytes, path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding. A byte-order mark outranks `encoding`."""
    from bs4 import UnicodeDammit

    try:
        listed = [codecs.lookup(encoding).name] if encoding else _ENCODINGS
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Give a name such as utf-8, cp1251 or shift-jis.") from None
    decoded = UnicodeDammit(data, user_encodings=listed)
    marked = decoded.detector.sniffed_encoding
    # Where no listed encoding fits, the library guesses another, which would be a silent misread.
    is_listed = decoded.original_encoding in ([marked] if marked else listed)
    if decoded.markup and (decoded.contains_replacement_characters or not is_listed):
        tried = marked or encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"{path} is not {tried} text. Name its encoding with --encoding, or save it as UTF-8.")
    return decoded.unicode_markup or "", str(decoded.original_encoding)


def text_records(
    data: bytes, path: Path, options: ReadingOptions, expected: Collection[str], *, keep_empty_rows: bool = False
) -> tuple[Iterator[Record], TextForm]:
    """The rows that are not blank, and how they are written. `keep_empty_rows` keeps those such as `,,`."""
    _require_size_by_head(data, path, options, expected)
    text, encoding = decode(data, path, options.encoding)
    if "\0" in text[:4]:
        raise InputError(
            f"{path} is not plain text. If it is UTF-16 with no byte-order mark, give --encoding utf-16le."
        )
    lines = io.StringIO(text, newline="").readlines()
    has_mark = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    start = "\ufeff" if has_mark else ""
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    separator = options.separator
    hint = _SEPARATOR_HINT.fullmatch(lines[0]) if lines else None
    if hint:
        separator = separator or hint[1]
        start += lines[0]
        lines[0] = ""
    separator = separator or _likeliest_separator(lines, path, options, expected)
    records = _split(lines, separator, path, keep_empty_rows=keep_empty_rows)
    if "\0" in text:
        records = _unpadded(records, path)
    return records, TextForm(separator, encoding, start, newline)


def _head(lines: list[str], separator: str, path: Path, options: ReadingOptions) -> list[Record]:
    """The rows among which the header is, or none if they cannot be split at this separator."""
    try:
        return list(_split(lines[: HEAD + (options.header_row or 0)], separator, path, check_quotes=False))
    except InputError:
        return []


def _likeliest_separator(lines: list[str], path: Path, options: ReadingOptions, expected: Collection[str]) -> str:
    def merit(separator: str) -> tuple[int, bool, int]:
        head = _head(lines, separator, path, options)
        if not head:
            return -1, False, 0
        position, n_expected = find_header(head, expected, options.header_row)
        _, header = head[position]
        n_as_wide = sum(len(cells) == len(header) for _, cells in head[position:])
        return n_expected, len(header) > 1, n_as_wide

    return max(_SEPARATORS, key=merit)


def _require_size_by_head(data: bytes, path: Path, options: ReadingOptions, expected: Collection[str]) -> None:
    """Refuse a table that is over a limit before its text is decoded and split, which takes most of a minute.

    The header gives the columns, and the line ends give the rows. Reading counts both again, exactly.
    """
    if len(data) <= _HEAD_BYTES:
        return  # quick to read whole
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else options.encoding
    try:
        beginning = data[:_HEAD_BYTES].decode(encoding or "utf-8-sig", errors="replace")
    except LookupError:
        return  # `decode` names the encoding
    lines = io.StringIO(beginning, newline="").readlines()
    separator = options.separator or _likeliest_separator(lines, path, options, expected)
    head = _head(lines, separator, path, options)
    if not head:
        return
    n_above, n_columns = table_frame(head, [], options, expected)
    require_size(path, columns=n_columns)
    n_lines = max(data.count(b"\n"), data.count(b"\r")) + 1
    if n_lines - n_above <= most_rows(n_columns):
        return
    require_size(path, rows=n_lines // _MOST_LINES_A_ROW)
    n_rows = _count_rows(data, encoding, separator, n_above + most_rows(n_columns) + 1)
    require_size(path, rows=n_rows - n_above, columns=n_columns)


def take_head(records: Iterator[Record], options: ReadingOptions) -> list[Record]:
    """The first records, among which the header is. The iterator goes on after them."""
    n_records = HEAD + (options.header_row or 0)
    return list(islice(records, min(n_records, 2**31)))  # islice refuses a huge count


def table_frame(
    head: Sequence[Record], merges: Sequence[Merge], options: ReadingOptions, expected: Collection[str]
) -> tuple[int, int]:
    """How many of the first rows are titles or the header, and how many columns that has."""
    position, _ = find_header(head, expected, options.header_row)
    _, last, header = whole_header(head, position, merges, expected)
    return last + 1, len(header)


def _count_rows(data: bytes, encoding: str | None, separator: str, enough: int) -> int:
    """The lines that start a row, up to `enough`: neither blank ones, nor those that go on with a quoted cell."""
    n_rows = 0
    in_quotes = False
    blanks = separator + ' \t\n"'
    for line in io.TextIOWrapper(io.BytesIO(data), encoding or "latin-1", errors="replace"):
        if not in_quotes and line.lstrip(blanks):
            n_rows += 1
            if n_rows == enough:
                break
        if '"' in line and line.count('"') % 2:
            in_quotes = not in_quotes
    return n_rows


def _unpadded(records: Iterator[Record], path: Path) -> Iterator[Record]:
    """Databases pad cells with NUL. Anywhere else it marks lost bytes, and dropping it would join two cells."""
    for number, padded in records:
        cells = [cell.rstrip("\0") for cell in padded]
        if any("\0" in cell for cell in cells):
            raise InputError(f"Row {number} of {path} has NUL bytes inside a cell, a sign of damage. Export it again.")
        if any(map(str.strip, cells)):
            yield number, cells


def _split(
    lines: list[str], separator: str, path: Path, *, check_quotes: bool = True, keep_empty_rows: bool = False
) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            if check_quotes and reader.line_num > start + 1:
                # A stray quote would otherwise swallow the rows after it.
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            if any(map(str.strip, cells)) or (keep_empty_rows and lines[start].strip(" \r\n")):
                yield start + 1, cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Row {start + 1} of {path} has a quote that is never closed, or a huge cell ({error}). Correct that row."
        ) from None


def parquet_cells(data: bytes, path: Path) -> pd.DataFrame:
    from pyarrow import ArrowException, BufferReader, parquet

    try:
        with parquet.ParquetFile(BufferReader(data)) as file:
            require_size(path, rows=file.metadata.num_rows, columns=len(file.schema_arrow))
            table = file.read()
        cells = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
    except (ArrowException, OSError, UnicodeError) as error:
        raise damaged(path, "a Parquet file", error) from None
    cells = cells.set_axis(column_names(table.column_names), axis=1).set_axis(range(1, len(cells) + 1))
    return cells.drop(columns=[name for name in cells if name.startswith("__index_level_")])


def damaged(path: Path, what: str, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as {what} ({error}). Save it again, or save it as CSV.")
