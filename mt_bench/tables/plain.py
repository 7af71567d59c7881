"""A few rows whose cells need no reading. pandas spends longer on each column than a model does on a whole row."""

import math
import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema
from mt_bench.tables.conforming import Origin, is_no_mark
from mt_bench.tables.marks import Marks, marks_of

_MOST_ROWS = 32
_NO_MARKS = Marks(frozenset(), (), ())
_EPOCH = date(1970, 1, 1)


def plain_rows(table: pd.DataFrame, schema: Schema, origin: Origin | None) -> Array | None:
    """The unfilled rows, if every cell is a gap, a number or day near the training range, or a category as it was."""
    if not 0 < len(table) <= _MOST_ROWS:
        return None
    positions = {name: position for position, name in enumerate(table.columns)}
    has_repeated_names = len(positions) < table.shape[1]
    if has_repeated_names or not positions.keys() >= set(schema.names):
        return None
    marks = marks_of(tuple(origin.habits.missing)) if origin else _NO_MARKS
    cells = table.to_numpy(object).tolist()
    rows = [[_plain(row[positions[column.name]], column, marks) for column in schema.columns] for row in cells]
    return None if any(None in row for row in rows) else np.array(rows, float)


def _plain(cell: Any, column: Column, marks: Marks) -> float | None:
    """The number that stands for the cell in rows, or None if the cell needs reading or a note."""
    is_number = type(cell) in (float, int)
    if cell is None or (is_number and cell != cell):
        return NO_CATEGORY if column.kind == "category" else math.nan
    if column.kind in ("category", "ordinal"):
        is_known = type(cell) is str and cell in column.categories and is_no_mark(cell, marks)
        is_known |= is_number and abs(cell) < 2**53 and cell in column.categories and not _is_mark(cell, marks)
        return column.categories.index(cell) if is_known else None
    if column.kind == "date":
        value = None if marks.moments else _days(cell)
    else:
        value = cell if is_number and not _is_mark(cell, marks) else None
    width = column.high - column.low
    is_near = value is not None and column.low - width <= value <= column.high + width
    return value if is_near or (column.special and value in column.special.codes) else None


def _is_mark(number: float, marks: Marks) -> bool:
    """float32 holds a mark such as -99.9 only nearly."""
    return any(abs(number - mark) <= 1e-6 * abs(mark) for mark in marks.numbers)


def _days(cell: Any) -> int | None:
    with suppress(ValueError):
        if type(cell) is str and re.fullmatch(r"\d{4}-\d\d-\d\d", cell):
            return (date.fromisoformat(cell) - _EPOCH).days
    return None
