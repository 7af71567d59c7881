"""A user's file to a grid of cells under a header. Nothing here interprets a cell."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.formats import HEAD, parquet_cells, text_records, workbook_records
from mt_bench.tables.header import Record, column_names, find_header, fold, is_blank
from mt_bench.tables.limits import require_size
from mt_bench.tables.options import ReadingOptions

_CELLS_AT_ONCE = 500_000
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?|totale:?")
_NOT_OPTIONS = {
    "Parquet": ("separator", "encoding", "sheet", "header_row", "footer_rows"),
    "xlsx": ("separator", "encoding"),
    "text": ("sheet",),
}


@dataclass(frozen=True)
class Sheet:
    """`cells` is indexed by row number in the file. Text is as written; xlsx and Parquet cells keep their types."""

    path: Path
    cells: pd.DataFrame
    separator: str | None
    form: str  # how the file was read, in words

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)


def read_sheet(path: Path, options: ReadingOptions | None = None, expected: Collection[str] = ()) -> Sheet:
    """Read CSV, TSV, xlsx or Parquet, told apart by content. The `expected` column names help to find the header."""
    options = options or ReadingOptions()
    kind, separator = _file_kind(path), None
    for name in _NOT_OPTIONS[kind]:
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {path}, a {kind} file. Leave it out.")
    if kind == "Parquet":
        cells, form = parquet_cells(path), kind
    else:
        if kind == "xlsx":
            records, title = workbook_records(path, options, expected)
            form = f"xlsx, sheet {title!r}"
        else:
            records, separator, encoding = text_records(path, options, expected)
            form = f"{encoding.replace('_', '-')} text, separator {separator!r}"
        cells, header_row = _under_header(records, path, options, expected, is_text=kind == "text")
        form += f", header in row {header_row}" if header_row > 1 else ""
        if len(cells) and options.footer_rows is None:
            _refuse_totals(cells, path)
    if cells.empty:
        raise InputError(f"{path} has a header but no rows of data. Check the export.")
    return Sheet(path, cells, separator, form)


def _file_kind(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Name a CSV, TSV, xlsx or Parquet file.")
        require_size(path, size=path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    if start == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    if start.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is compressed. Unpack it first.")
    return {b"PAR1": "Parquet", b"PK\x03\x04": "xlsx"}.get(start, "text")


def _under_header(
    records: Iterator[Record], path: Path, options: ReadingOptions, expected: Collection[str], *, is_text: bool
) -> tuple[pd.DataFrame, int]:
    head = list(islice(records, min(HEAD + (options.header_row or 0), 2**31)))
    if not head:
        raise InputError(f"{path} is empty. Check the export.")
    at, _ = find_header(head, expected, options.header_row)
    header_row, header = head[at]
    if options.header_row not in (None, header_row):
        raise InputError(f"Row {options.header_row} of {path} is blank or absent. Give another --header-row.")
    require_size(path, columns=len(header))
    names, width = column_names(header), len(header)
    named = max(at for at, cell in enumerate(header, 1) if not is_blank(cell))
    rows, parts, misfits, count = chain(head[at + 1 :], records), [], [], 0
    # Python's strings take many times the memory of a column's, so they are converted a block at a time.
    while block := list(islice(rows, _CELLS_AT_ONCE // width)):
        for place, (number, cells) in enumerate(block):
            if len(cells) != width:
                if (is_text and len(cells) < named) or not all(map(is_blank, cells[width:])):
                    misfits.append((count + place, number, len(cells)))
                block[place] = number, _fitted(cells, width)
        count += len(block)
        require_size(path, rows=count, columns=width)
        numbers, values = zip(*block, strict=True)
        parts.append(pd.DataFrame(list(values), list(numbers), names, dtype="str" if is_text else object))
    kept = max(count - (options.footer_rows or 0), 0)
    if misfits and misfits[0][0] < kept:
        place, number, length = misfits[0]
        is_footer = len(misfits) == count - place and place > 0
        fix = f"leave out the notes below the table with --footer-rows {count - place}"
        raise InputError(
            f"Row {number} of {path} has {length} cell(s), but the header in row {header_row} has {width}. "
            f"Correct that row, or {fix if is_footer else 'give --separator or --header-row'}."
        )
    table = pd.concat(parts).iloc[:kept] if parts else pd.DataFrame(columns=names)
    unnamed = [name for name, cell in zip(names, header, strict=True) if is_blank(cell)]
    return table.drop(columns=[name for name in unnamed if table[name].fillna("").map(is_blank).all()]), header_row


def _fitted(cells: Sequence[Any], width: int) -> list[Any]:
    return [*cells[:width], *[None] * (width - len(cells))]


def _refuse_totals(cells: pd.DataFrame, path: Path) -> None:
    for name, cell in cells.iloc[-1].items():
        if isinstance(cell, str) and _TOTALS.fullmatch(fold(cell)) and (cells[name] == cell).sum() == 1:
            raise totals_error(path, cells.index[-1], repr(cell.strip()))


def totals_error(path: Path, row: int, sign: str) -> InputError:
    return InputError(
        f"Row {row} of {path} looks like a row of totals ({sign}). "
        "Leave it out with --footer-rows 1, or keep it with --footer-rows 0."
    )
