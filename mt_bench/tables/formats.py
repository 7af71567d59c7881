"""The rows of a text file or a workbook, and the columns of a Parquet file."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from mt_bench.errors import InputError, unknown
from mt_bench.tables.header import Record, column_names, find_header, is_blank
from mt_bench.tables.limits import require_size
from mt_bench.tables.options import ReadingOptions

HEAD = 100  # the rows that are searched for the header
_SEPARATORS = "\t;,|"  # a tie goes to the first, as commas also stand inside numbers
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    allowed = [encoding] if encoding else _ENCODINGS
    matches = charset_normalizer.from_bytes(data, cp_isolation=allowed, threshold=10, preemptive_behaviour=False)
    # Any UTF-8 is also Windows-1252, and the library's own ranking prefers that for a lone "€".
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        tried = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"{path} is not {tried} text. Name its encoding with --encoding, or save it as UTF-8.")
    return str(match).removeprefix("\ufeff"), match.encoding


def text_records(path: Path, options: ReadingOptions, expected: Collection[str]) -> tuple[Iterator[Record], str, str]:
    """The rows that are not blank, the separator and the encoding."""
    data = path.read_bytes()
    require_size(path, rows=data.count(b"\n") - 1)
    text, encoding = decode(data, path, options.encoding)
    if "\0" in text[:4]:
        raise InputError(
            f"{path} is not plain text. If it is UTF-16 with no byte-order mark, give --encoding utf-16le."
        )
    lines = io.StringIO(text.replace("\0", ""), newline="").readlines()
    separator = options.separator
    if lines and (hint := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', lines[0], re.IGNORECASE)):  # a line for Excel
        separator, lines[0] = separator or hint[1], ""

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
    return _split(lines, separator, path), separator, encoding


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


def workbook_records(path: Path, options: ReadingOptions, expected: Collection[str]) -> tuple[Iterator[Record], str]:
    """The rows that are not blank, and the name of their sheet: the only one that has the expected columns."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_size(path, size=sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise _damaged(path, "an xlsx workbook", error) from None
    if options.sheet is not None:
        titles = [sheet.title for sheet in book.worksheets]
        if options.sheet not in titles:
            raise unknown("sheet", options.sheet, titles)
        return _sheet_records(book[options.sheet], path), options.sheet
    found = {
        sheet.title: find_header(head, expected, options.header_row)[1]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and (head := list(islice(_sheet_records(sheet, path), HEAD + (options.header_row or 0))))
    }
    best = [title for title, count in found.items() if count == max(found.values())]
    if len(best) > 1:
        raise InputError(f"The table could be on any of these sheets of {path}: {', '.join(best)}. Give --sheet NAME.")
    return (_sheet_records(book[best[0]], path), best[0]) if best else (iter(()), "")


def _sheet_records(sheet: Any, path: Path) -> Iterator[Record]:
    sheet.reset_dimensions()  # the stated size is often wrong
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            while cells and is_blank(cells[-1]):
                cells.pop()
            if cells:
                yield number, cells
    except Exception as error:
        raise _damaged(path, "an xlsx workbook", error) from None


def _shown(cell: Any) -> Any:
    """A spreadsheet stores the id 007 as 7 with the format 000."""
    if type(cell.value) is int and len(shape := cell.number_format) > 1 and not shape.strip("0"):
        return str(cell.value).zfill(len(shape))
    return cell.value


def parquet_cells(path: Path) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            require_size(path, rows=file.metadata.num_rows, columns=len(file.schema_arrow))
            table = file.read()
        cells = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
    except (ArrowException, OSError, UnicodeError) as error:
        raise _damaged(path, "a Parquet file", error) from None
    cells = cells.set_axis(column_names(table.column_names), axis=1).set_axis(range(1, len(cells) + 1))
    return cells.drop(columns=[name for name in cells if name.startswith("__index_level_")])


def _damaged(path: Path, what: str, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as {what} ({error}). Save it again, or save it as CSV.")
