"""The rows of a text file, and the columns of a Parquet file."""

import codecs
import csv
import io
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.header import Record, column_names, find_header
from mt_bench.tables.limits import require_size
from mt_bench.tables.options import ReadingOptions

HEAD = 100  # the rows that are searched for the header
_SEPARATORS = "\t;,|"  # a tie goes to the first, as commas also stand inside numbers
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
    data: bytes, path: Path, options: ReadingOptions, expected: Collection[str]
) -> tuple[Iterator[Record], TextForm]:
    """The rows that are not blank, and how they are written."""
    require_size(path, rows=data.count(b"\n") - 1)
    text, encoding = decode(data, path, options.encoding)
    if "\0" in text[:4]:
        raise InputError(
            f"{path} is not plain text. If it is UTF-16 with no byte-order mark, give --encoding utf-16le."
        )
    lines = io.StringIO(text, newline="").readlines()
    separator = options.separator
    start = "\ufeff" * data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    if lines and (hint := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', lines[0], re.IGNORECASE)):  # a line for Excel
        separator, start, lines[0] = separator or hint[1], start + lines[0], ""

    def merit(candidate: str) -> tuple[int, bool, int]:
        try:
            head = list(_split(lines[: HEAD + (options.header_row or 0)], candidate, path, check_quotes=False))
        except InputError:
            head = []
        if not head:
            return -1, False, 0
        at, found = find_header(head, expected, options.header_row)
        width = len(head[at][1])
        return found, width > 1, sum(len(cells) == width for _, cells in head[at:])

    separator = separator or max(_SEPARATORS, key=merit)
    records = _split(lines, separator, path)
    return _unpadded(records, path) if "\0" in text else records, TextForm(separator, encoding, start, newline)


def _unpadded(records: Iterator[Record], path: Path) -> Iterator[Record]:
    """Databases pad cells with NUL. Anywhere else it marks lost bytes, and dropping it would join two cells."""
    for number, padded in records:
        cells = [cell.rstrip("\0") for cell in padded]
        if any("\0" in cell for cell in cells):
            raise InputError(f"Row {number} of {path} has NUL bytes inside a cell, a sign of damage. Export it again.")
        if any(map(str.strip, cells)):
            yield number, cells


def _split(lines: list[str], separator: str, path: Path, *, check_quotes: bool = True) -> Iterator[Record]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            if check_quotes and reader.line_num > start + 1:
                # A stray quote would otherwise swallow the rows after it.
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            if any(map(str.strip, cells)):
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
