"""The rows and the merged ranges of a workbook's sheet."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.errors import InputError, unknown
from mt_bench.tables.formats import damaged, table_frame, take_head
from mt_bench.tables.header import Merge, Record, find_header, is_blank
from mt_bench.tables.limits import most_rows, require_size
from mt_bench.tables.options import ReadingOptions

UNCALCULATED = "#UNCALCULATED!"  # stands for a formula with no saved value; a column that is in use refuses it

_FORMULA_WITHOUT_VALUE = re.compile(
    rb"""
    <(?:\w+:)?c\s(?![^>]*\bt=["']str["'])  # a cell; one of the type "str" was calculated, and gave empty text
    [^>]*?\br=["']([A-Z]{1,3}\d+)["'][^>]*>\s*
    <(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)\s*
    (?:<(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>)\s*)?
    </(?:\w+:)?c>
    """,
    re.VERBOSE,
)
_FORMULA = re.compile(rb"</(?:\w+:)?f>")
_VALUE = re.compile(rb"[^>\s]</(?:\w+:)?[vt]>")  # the end of a cell's number or text
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)["']""")


def workbook_records(
    data: bytes, path: Path, options: ReadingOptions, expected: Collection[str]
) -> tuple[Iterator[Record], list[Merge], str]:
    """The rows that are not blank, the merged ranges and the name of the only sheet that has the expected columns."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise damaged(path, "an xlsx workbook", error) from None
    title = options.sheet
    if title is None:
        title = _likeliest_sheet(book, path, options, expected)
        if title is None:
            return iter(()), [], ""
    titles = [sheet.title for sheet in book.worksheets]
    if title not in titles:
        raise unknown("sheet", title, titles)
    xml = _xml(book[title], path)
    merges = _merges(xml, path)
    records = _records(book[title], path, _uncalculated(xml))
    head = take_head(records, options)
    if head:
        n_above, n_columns = table_frame(head, merges, options, expected)
        _require_sheet_size(xml, n_above, n_columns, path)
    return chain(head, records), merges, title


def _likeliest_sheet(book: Any, path: Path, options: ReadingOptions, expected: Collection[str]) -> str | None:
    """The title of the visible sheet with the most expected columns, or None if all are empty. A tie is refused."""
    n_expected = {}
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            continue
        head = take_head(_records(sheet, path, {}), options)
        if head:
            _, n_expected[sheet.title] = find_header(head, expected, options.header_row)
    if not n_expected:
        return None
    most = max(n_expected.values())
    best = [title for title, count in n_expected.items() if count == most]
    if len(best) > 1:
        raise InputError(f"The table could be on any of these sheets of {path}: {', '.join(best)}. Give --sheet NAME.")
    return str(best[0])


def _require_sheet_size(xml: bytes, n_above: int, n_columns: int, path: Path) -> None:
    """Refuse a sheet that is over a limit before openpyxl reads its cells, which takes minutes."""
    require_size(path, columns=n_columns)
    if xml.count(b"row>") - n_above > most_rows(n_columns):
        n_filled = sum(1 for row in xml.split(b"row>") if _VALUE.search(row))
        require_size(path, rows=n_filled - n_above, columns=n_columns)


def _uncalculated(xml: bytes) -> dict[int, list[int]]:
    """For each row, the positions of its formulas that have no saved value. openpyxl gives them as empty cells."""
    from openpyxl.utils import coordinate_to_tuple

    positions = defaultdict(list)
    if _FORMULA.search(xml):
        for reference in _FORMULA_WITHOUT_VALUE.findall(xml):
            row, column = coordinate_to_tuple(reference.decode())
            positions[row].append(column - 1)
    return dict(positions)


def _records(sheet: Any, path: Path, uncalculated: Mapping[int, Sequence[int]]) -> Iterator[Record]:
    sheet.reset_dimensions()  # the stated size is often wrong
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            for position in uncalculated.get(number, ()):
                cells[position] = UNCALCULATED
            while cells and is_blank(cells[-1]):
                cells.pop()
            if cells:
                yield number, cells
    except Exception as error:
        raise damaged(path, "an xlsx workbook", error) from None


def _shown(cell: Any) -> Any:
    """A spreadsheet stores the id 007 as 7 with the format 000."""
    if type(cell.value) is int:
        number_format = cell.number_format
        if len(number_format) > 1 and not number_format.strip("0"):
            return str(cell.value).zfill(len(number_format))
    return cell.value


def _xml(sheet: Any, path: Path) -> bytes:
    try:
        with sheet._get_source() as source:
            return bytes(source.read())
    except Exception as error:
        raise damaged(path, "an xlsx workbook", error) from None


def _merges(xml: bytes, path: Path) -> list[Merge]:
    """openpyxl lists merged ranges only when it holds every cell as an object, which takes many times the memory."""
    from openpyxl.utils import range_boundaries

    try:
        corners = [range_boundaries(reference.decode()) for reference in _MERGE.findall(xml)]
    except ValueError as error:
        raise damaged(path, "an xlsx workbook", error) from None
    return [Merge(top, bottom, left - 1, right - 1) for left, top, right, bottom in corners]


def fill_merges(table: pd.DataFrame, merges: Sequence[Merge]) -> pd.DataFrame:
    """Give every cell of a merged range the value that the range shows."""
    cells = table.to_numpy(object, copy=True)
    rows = table.index.to_numpy()
    for merge in merges:
        first, end = np.searchsorted(rows, [merge.top, merge.bottom + 1])
        if first < end and rows[first] == merge.top and merge.left < cells.shape[1]:
            cells[first:end, merge.left : merge.right + 1] = cells[first, merge.left]
    return pd.DataFrame(cells, table.index, table.columns, dtype=object)
