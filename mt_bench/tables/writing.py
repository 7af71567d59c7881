"""Writing a user's rows back, with their cells as they came."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.files import atomic_path

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_XLSX_ROWS = 1_048_575
# Only what a spreadsheet would run: numbers such as -2.5 and ids such as +49-170 must stay untouched.
_FORMULA = r"\s*(?:=.|[+@-].*(?:[A-Za-z]\d*\s*\(|[|!]))"


def require_format(path: Path, n_rows: int = 0) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell a format from the name {path.name}. End it in one of {', '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".xlsx" and n_rows > _XLSX_ROWS:
        raise InputError(f"A sheet holds at most {_XLSX_ROWS:,} rows. Write CSV or Parquet.")


def without_formulas(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The table with an apostrophe before each cell or name that a spreadsheet would run, and their count."""
    columns, count = {}, 0
    for name, cells in table.items():
        if cells.dtype.kind == "O" and (risky := cells.astype("str").str.match(_FORMULA, na=False)).any():
            cells, count = cells.astype(object).mask(risky, "'" + cells.astype("str")), count + int(risky.sum())
        if re.match(_FORMULA, name):
            name, count = f"'{name}", count + 1
        columns[name] = cells
    return pd.DataFrame(columns), count


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write in the format that the name's ending gives. Text files are UTF-8."""
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        if suffix == ".parquet":
            mixed = [name for name in table if pd.api.types.infer_dtype(table[name]) in ("mixed", "mixed-integer")]
            table.astype(dict.fromkeys(mixed, "str")).to_parquet(temporary, index=False)
        elif suffix == ".xlsx":
            _write_workbook(table, temporary)
        else:
            table.to_csv(temporary, sep="\t" if suffix == ".tsv" else ",", index=False, lineterminator="\n")


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell_of(value: Any) -> Any:
        if pd.isna(value) is True or (isinstance(value, str) and not value):
            return None
        if isinstance(value, KNOWN_TYPES) and not isinstance(value, str | bytes) and not getattr(value, "tzinfo", None):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        cell.data_type = "s"  # never a formula
        return cell

    sheet.append([cell_of(name) for name in table.columns])
    for row in table.itertuples(index=False):
        sheet.append([cell_of(value) for value in row])
    book.save(path)
