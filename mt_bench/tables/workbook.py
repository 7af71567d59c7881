"""The rows and the merged ranges of a workbook's sheet."""

import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.errors import InputError, unknown
from mt_bench.tables.formats import HEAD, damaged
from mt_bench.tables.header import Merge, Record, find_header, is_blank
from mt_bench.tables.options import ReadingOptions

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
        found = {
            sheet.title: find_header(head, expected, options.header_row)[1]
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
            and (head := list(islice(_records(sheet, path), HEAD + (options.header_row or 0))))
        }
        best = [title for title, count in found.items() if count == max(found.values())]
        if len(best) > 1:
            raise InputError(
                f"The table could be on any of these sheets of {path}: {', '.join(best)}. Give --sheet NAME."
            )
        if not best:
            return iter(()), [], ""
        title = best[0]
    elif title not in (titles := [sheet.title for sheet in book.worksheets]):
        raise unknown("sheet", title, titles)
    return _records(book[title], path), _merges(book[title], path), title


def _records(sheet: Any, path: Path) -> Iterator[Record]:
    sheet.reset_dimensions()  # the stated size is often wrong
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_shown(cell) for cell in row]
            while cells and is_blank(cells[-1]):
                cells.pop()
            if cells:
                yield number, cells
    except Exception as error:
        raise damaged(path, "an xlsx workbook", error) from None


def _shown(cell: Any) -> Any:
    """A spreadsheet stores the id 007 as 7 with the format 000."""
    if type(cell.value) is int and len(shape := cell.number_format) > 1 and not shape.strip("0"):
        return str(cell.value).zfill(len(shape))
    return cell.value


def _merges(sheet: Any, path: Path) -> list[Merge]:
    """openpyxl lists merged ranges only when it holds every cell as an object, which takes many times the memory."""
    from openpyxl.utils import range_boundaries

    try:
        with sheet._get_source() as source:
            corners = [range_boundaries(reference.decode()) for reference in _MERGE.findall(source.read())]
    except Exception as error:
        raise damaged(path, "an xlsx workbook", error) from None
    return [Merge(top, bottom, left - 1, right - 1) for left, top, right, bottom in corners]


def fill_merges(table: pd.DataFrame, merges: Sequence[Merge]) -> pd.DataFrame:
    """Give every cell of a merged range the value that the range shows."""
    cells, rows = table.to_numpy(object, copy=True), table.index.to_numpy()
    for merge in merges:
        first, end = np.searchsorted(rows, [merge.top, merge.bottom + 1])
        if first < end and rows[first] == merge.top and merge.left < cells.shape[1]:
            cells[first:end, merge.left : merge.right + 1] = cells[first, merge.left]
    return pd.DataFrame(cells, table.index, table.columns, dtype=object)
