"""Writing a user's rows back, with their cells as they came."""

import csv
import datetime
import functools
import math
import numbers
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench._utils.file_kinds import PREDICTIONS_SHEET
from mt_bench._utils.files import atomic_path
from mt_bench.errors import InputError
from mt_bench.tables.formats import TextForm

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
XLSX_DIGITS = 15  # a spreadsheet rounds a longer number
_XLSX_ROWS = 1_048_575
_XLSX_CHARACTERS = 32_767
# Only what a spreadsheet would run: numbers such as -2.5 and ids such as +49-170 must stay untouched.
_FORMULA = r"(?s)\s*(?:=.|@.|[+-].*(?:[A-Za-z|!*^&=]|[0-9)]\s*\+))"
_QUANTITY = r"\s*[+-](?:[0-9.,]+(?:[eE][+-]?[0-9]+)?(?: ?°?[A-Za-z]+)?|[Ii]nf|Infinity)\s*"


def require_format(path: Path, n_rows: int = 0) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell a format from the name {path.name}. End it in one of {', '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".xlsx" and n_rows > _XLSX_ROWS:
        raise InputError(f"A sheet holds at most {_XLSX_ROWS:,} rows. Write CSV or Parquet.")


def without_formulas(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The table with an apostrophe before each cell or name that a spreadsheet would run, and their count."""
    safe = table.copy()
    count = 0
    for name, cells in table.items():
        if cells.dtype.kind != "O":
            continue
        is_formula = _would_run(cells)
        if is_formula.any():
            safe[name] = cells.astype(object).mask(is_formula, "'" + cells.astype("str"))
            count += int(is_formula.sum())
    names = pd.Series(table.columns)
    is_formula = _would_run(names)
    safe = safe.set_axis(names.mask(is_formula, "'" + names), axis=1)
    return safe, count + int(is_formula.sum())


def _would_run(cells: pd.Series) -> pd.Series:
    text = cells.astype("str")
    return text.str.match(_FORMULA, na=False) & ~text.str.fullmatch(_QUANTITY, na=False)


def _csv_text(table: pd.DataFrame, separator: str, newline: str, decimal: str) -> str:
    """The table as text, in which no cell can start a new row."""
    write = functools.partial(table.to_csv, sep=separator, decimal=decimal, index=False, lineterminator=newline)
    text = write()
    if "\r" in text and "\r" not in newline:
        # Python leaves a lone carriage return unquoted, and readers would take it for the end of the row.
        text = write(quoting=csv.QUOTE_ALL)
    return str(text)


def as_text(table: pd.DataFrame, form: TextForm, decimal: str = ".") -> bytes:
    text = form.start + _csv_text(table, form.separator, form.newline, decimal)
    try:
        return text.encode(form.encoding)
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise InputError(f"{letter!r} cannot be written as {form.encoding}. Leave out --like-input.") from None


def plain_form(path: Path | None) -> TextForm:
    """UTF-8 with commas, or with tabs for a .tsv file."""
    return TextForm("\t" if path and path.suffix.lower() == ".tsv" else ",")


def write_table(table: pd.DataFrame, path: Path, number_formats: Mapping[str, str] | None = None) -> list[str]:
    """Write in the format that the name's ending gives, text as UTF-8. Return notes on the cells that had to change."""
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            return _write_workbook(table, temporary, number_formats or {})
        if suffix == ".parquet":
            mixed = [name for name in table if not _has_one_type(table[name])]
            table.astype(dict.fromkeys(mixed, "str")).to_parquet(temporary, index=False)
        else:
            temporary.write_bytes(as_text(table, plain_form(path)))
    return []


def _has_one_type(cells: pd.Series) -> bool:
    """Whether Parquet can hold the column in one type without changing a value."""
    content = pd.api.types.infer_dtype(cells)
    if cells.dtype == object and content in ("integer", "mixed-integer-float"):
        largest = 2**63 if content == "integer" else 2**53
        return not any(isinstance(cell, int) and abs(cell) >= largest for cell in cells)
    return content not in ("mixed", "mixed-integer")


def _write_workbook(table: pd.DataFrame, path: Path, number_formats: Mapping[str, str]) -> list[str]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import KNOWN_TYPES

    book = Workbook(write_only=True)
    sheet = book.create_sheet(PREDICTIONS_SHEET)
    changes: Counter[tuple[str, str]] = Counter()

    def cell_of(name: str, value: Any) -> Any:
        if pd.isna(value) is True or (isinstance(value, str) and not value):
            return None
        if isinstance(value, float) and math.isinf(value):
            changes[name, "are infinite, which a workbook cannot hold, and were written as text"] += 1
        elif isinstance(value, KNOWN_TYPES) and not _needs_text(value):
            if name not in number_formats:
                return value
            cell = WriteOnlyCell(sheet, value)
            cell.number_format = number_formats[name]
            return cell
        text = workbook_text(str(value))
        if text != str(value):
            changes[name, "lost control characters, which a workbook cannot hold"] += 1
        if len(text) > _XLSX_CHARACTERS:
            changes[name, f"were cut to {_XLSX_CHARACTERS:,} characters, a workbook's limit"] += 1
        cell = WriteOnlyCell(sheet, text[:_XLSX_CHARACTERS])
        cell.data_type = "s"  # never a formula
        return cell

    names = list(table.columns)
    sheet.append(list(map(cell_of, names, names)))
    for row in table.itertuples(index=False):
        sheet.append(list(map(cell_of, names, row)))
    book.save(path)
    return [f"{count:,} cell(s) of {name!r} {change}. CSV keeps them." for (name, change), count in changes.items()]


def workbook_text(text: str) -> str:
    """Without the characters that a workbook cannot hold."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    return str(ILLEGAL_CHARACTERS_RE.sub("", text)).replace("\ufffe", "").replace("\uffff", "")


def _needs_text(value: Any) -> bool:
    """Whether a spreadsheet's own numbers and dates would lose some of it."""
    if isinstance(value, datetime.date) and value.year < 1900:
        return True
    if isinstance(value, numbers.Integral):
        return abs(int(value)) >= 10**XLSX_DIGITS
    if isinstance(value, Decimal):
        return len(f"{abs(value):f}".replace(".", "").strip("0")) > XLSX_DIGITS or abs(value) >= 10**XLSX_DIGITS
    return isinstance(value, str | bytes) or bool(getattr(value, "tzinfo", None))
