"""A user's file to a grid of cells under a header. Nothing here interprets a cell."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.formats import TextForm, parquet_cells, take_head, text_records
from mt_bench.tables.header import Merge, Record, column_names, find_column, find_header, is_blank, whole_header
from mt_bench.tables.limits import require_size
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.packing import unpacked
from mt_bench.tables.summaries import summary_rows
from mt_bench.tables.workbook import fill_merges, workbook_records

IN_MEMORY = "in memory"  # the form of a DataFrame or a request
_CELLS_AT_ONCE = 500_000
_OPTIONS_THAT_DO_NOT_APPLY = {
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
    text_form: TextForm | None = None
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)


def read_sheet(
    path: Path, options: ReadingOptions | None = None, expected: Collection[str] = (), target: str | None = None
) -> Sheet:
    """Read CSV, TSV, xlsx or Parquet, packed or not, told apart by content.

    The `expected` column names help to find the header, and the `target` to find a row of totals.
    """
    return sheet_of_bytes(unpacked(path), path, options or ReadingOptions(), expected, target)


def sheet_of_bytes(
    data: bytes,
    path: Path,
    options: ReadingOptions,
    expected: Collection[str],
    target: str | None = None,
    *,
    keep_empty_rows: bool = False,
) -> Sheet:
    """As `read_sheet`, for content that messages call `path`. `keep_empty_rows` keeps a text file's rows of gaps."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    kind = {b"PAR1": "Parquet", b"PK\x03\x04": "xlsx"}.get(data[:4], "text")
    _refuse_options(options, _OPTIONS_THAT_DO_NOT_APPLY[kind], f"{path}, a {kind} file")
    text_form = None
    if kind == "Parquet":
        cells = parquet_cells(data, path)
        form = kind
    else:
        if kind == "xlsx":
            records, merges, title = workbook_records(data, path, options, expected)
            form = f"xlsx, sheet {title!r}"
        else:
            records, text_form = text_records(data, path, options, expected, keep_empty_rows=keep_empty_rows)
            merges = []
            form = f"{text_form.encoding} text, separator {text_form.separator!r}"
        del data
        cells, (top, bottom) = _under_header(records, merges, path, options, expected, is_text=kind == "text")
        if top < bottom:
            form += f", header in rows {top} to {bottom}"
        elif top > 1:
            form += f", header in row {top}"
    if cells.empty:
        raise InputError(f"{path} has a header but no rows of data. Check the export.")
    cells, notes = _without_summaries(cells, path, options, target, has_footer=kind != "Parquet")
    return Sheet(path, cells, text_form.separator if text_form else None, form, text_form, notes)


def sheet_of(frame: pd.DataFrame, name: Path, options: ReadingOptions, target: str) -> Sheet:
    """A DataFrame, as if it were a Parquet file."""
    _refuse_options(options, _OPTIONS_THAT_DO_NOT_APPLY["Parquet"], "a DataFrame")
    require_size(name, rows=len(frame), columns=frame.shape[1])
    if frame.empty:
        raise InputError("The DataFrame is empty. Supply some rows.")
    cells = frame.set_axis(column_names(list(frame.columns)), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    cells, notes = _without_summaries(cells, name, options, target, has_footer=False)
    return Sheet(name, cells, None, IN_MEMORY, notes=notes)


def _refuse_options(options: ReadingOptions, names: Sequence[str], source: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {source}. Leave it out.")


def _under_header(
    records: Iterator[Record],
    merges: Sequence[Merge],
    path: Path,
    options: ReadingOptions,
    expected: Collection[str],
    *,
    is_text: bool,
) -> tuple[pd.DataFrame, tuple[int, int]]:
    """The table, and the first and last rows of its header."""
    head = take_head(records, options)
    if not head:
        raise InputError(f"{path} is empty. Check the export.")
    position, _ = find_header(head, expected, options.header_row)
    header_row, header = head[position]
    if options.header_row not in (None, header_row):
        raise InputError(f"Row {options.header_row} of {path} is blank or absent. Give another --header-row.")
    require_size(path, columns=len(header))
    first, last, header = whole_header(head, position, merges, expected)
    names = column_names(header)

    table, misfits = _read_rows(chain(head[last + 1 :], records), header, path, is_text=is_text)
    n_kept = max(len(table) - (options.footer_rows or 0), 0)
    if misfits and misfits[0].position < n_kept:
        raise InputError(
            f"Row {misfits[0].number} of {path} has {misfits[0].n_cells} cell(s), but the header in row {header_row} "
            f"has {len(header)}. Correct that row, or {_fix_for(misfits, len(table))}."
        )
    table = table.iloc[:n_kept]
    unnamed = [name for name, cell in zip(names, header, strict=True) if is_blank(cell)]
    empty = [name for name in unnamed if table[name].fillna("").map(is_blank).all()]
    if merges:
        table = fill_merges(table, merges)
    return table.drop(columns=empty), (head[first][0], head[last][0])


class _Misfit(NamedTuple):
    """A row that has more or fewer cells than the header."""

    position: int  # among the rows under the header
    number: int  # in the file
    n_cells: int


def _read_rows(
    records: Iterator[Record], header: Sequence[Any], path: Path, *, is_text: bool
) -> tuple[pd.DataFrame, list[_Misfit]]:
    """The rows as a table as wide as the header, and those of them that did not fit."""
    names = column_names(header)
    width = len(header)
    last_named = max(count for count, cell in enumerate(header, 1) if not is_blank(cell))
    blocks = []
    misfits = []
    n_rows = 0
    # Python's strings take many times the memory of a column's, so they are converted a block at a time.
    while block := list(islice(records, _CELLS_AT_ONCE // width)):
        for offset, (number, cells) in enumerate(block):
            if len(cells) != width:
                is_too_short = is_text and len(cells) < last_named  # a workbook leaves out a row's last blanks
                if is_too_short or not all(map(is_blank, cells[width:])):
                    misfits.append(_Misfit(n_rows + offset, number, len(cells)))
                block[offset] = (number, _to_width(cells, width))
        n_rows += len(block)
        require_size(path, rows=n_rows, columns=width)
        numbers, rows = zip(*block, strict=True)
        blocks.append(pd.DataFrame(list(rows), list(numbers), names, dtype="str" if is_text else object))
    table = pd.concat(blocks) if blocks else pd.DataFrame(columns=names)
    return table, misfits


def _to_width(cells: Sequence[Any], width: int) -> list[Any]:
    padding = [None] * (width - len(cells))
    return [*cells[:width], *padding]


def _fix_for(misfits: list[_Misfit], n_rows: int) -> str:
    first = misfits[0].position
    if first > 0 and len(misfits) == n_rows - first:
        return f"leave out the notes below the table with --footer-rows {len(misfits)}"
    return "give --separator or --header-row"


def _without_summaries(
    cells: pd.DataFrame, path: Path, options: ReadingOptions, target: str | None, *, has_footer: bool
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Drop or refuse any rows of totals, as the options say. Also return notes on what was dropped."""
    if options.summary_rows == "keep":
        return cells, ()
    target_column = find_column(target, list(cells.columns)) if target else None
    reasons = summary_rows(cells, options.decimal, target_column)
    if options.footer_rows == 0:
        reasons.pop(cells.index[-1], None)
    if not reasons:
        return cells, ()
    rows = list(reasons)
    if options.summary_rows == "drop" and len(rows) < len(cells):
        listed = ", ".join(map(str, rows[:10]))
        if len(rows) > 10:
            listed += ", ..."
        return cells.drop(index=rows), (f"Left out {len(rows):,} summary row(s): {listed}.",)
    problem = f"Row {rows[0]} of {path} looks like a row of totals or averages ({reasons[rows[0]]})"
    if has_footer and rows == [cells.index[-1]] and not options.footer_rows:
        raise InputError(f"{problem}. Leave it out with --footer-rows 1, or keep it with --footer-rows 0.")
    more = f", as do {len(rows) - 1:,} more" if len(rows) > 1 else ""
    raise InputError(f"{problem}{more}. Give --summary-rows drop to leave such rows out, or --summary-rows keep.")
