"""The numbers among a file's text, for output that has its own way of writing them."""

from collections.abc import Collection

import pandas as pd

from mt_bench.tables.cells import CellReader
from mt_bench.tables.spellings import is_sign, read_numbers, units
from mt_bench.tables.writing import XLSX_DIGITS

_CODE = rf"0\d|\+|-?\d{{{XLSX_DIGITS + 1}}}|\d+[eE]\d+$"  # 007, a telephone number, a long id, 12E4


def decimal_mark(reader: CellReader, habit: str | None = None) -> str:
    """The file's decimal mark: that of the columns that were read, else of the others, else `habit`."""
    known = reader.options.decimal or reader.settled.get("decimal")
    if known:
        return known
    if reader.sheet.separator == ",":
        return "."
    for name in reader.sheet.names:
        text = reader.filled(name)[0].head(200)
        fitting = [mark for mark in ".," if read_numbers(text, mark).notna().all()]
        if len(fitting) == 1:
            return fitting[0]
    return habit or "."


def with_numbers(
    reader: CellReader, decimal: str, numeric: Collection[str], categorical: Collection[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A text file's cells with its columns of numbers as numbers, and the spreadsheet formats that keep their units.

    Codes stay text, and so do marks such as NA.
    """
    table = reader.sheet.cells.copy()
    formats = {}
    for name in reader.sheet.names:
        text = reader.filled(name)[0]
        mark = reader.ways.get(name, decimal)
        column_units = units(text)
        if name not in numeric:
            is_code = text.str.match(_CODE).any() or (name in categorical and not text.str.fullmatch(r"-?\d+").all())
            needs_its_units = len(column_units) > 1 or not all(map(is_sign, column_units))
            if is_code or needs_its_units or read_numbers(text, mark).isna().any():
                continue
        numbers = read_numbers(table[name].fillna("").str.strip(), mark)
        table[name] = table[name].astype(object).mask(numbers.notna(), numbers)
        if column_units:
            formats[name] = _number_format(column_units[0])
    return table, formats


def _number_format(unit: str) -> str:
    if unit == "%":
        return "0.00%"
    return f'"{unit}"#,##0.00' if is_sign(unit) else f'General" {unit}"'
