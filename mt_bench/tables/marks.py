"""The user's own marks for a missing value, each matched as text, as a number and as a date."""

import datetime
import functools
import numbers
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from mt_bench.tables.spellings import read_dates, read_numbers


@dataclass(frozen=True)
class Marks:
    words: frozenset[str]
    numbers: tuple[float, ...]
    moments: tuple[pd.Timestamp, ...]

    def in_text(self, text: pd.Series) -> np.ndarray:
        """Which stripped cells are marks. One such as -1.000 waits until its column's decimal mark is known."""
        is_mark = np.array(text.str.lower().isin(self.words))
        if self.numbers:
            plain = np.array(text.str.fullmatch(r"[+\-−]?[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?"), dtype=bool)
            distinct = pd.Series(text[plain].unique())
            point = read_numbers(distinct, ".")
            comma = read_numbers(distinct, ",")
            is_mark_both_ways = point.fillna(comma).isin(self.numbers) & comma.fillna(point).isin(self.numbers)
            is_mark |= np.array(text.isin(distinct[is_mark_both_ways]))
        return is_mark

    def in_typed(self, cells: pd.Series) -> np.ndarray:
        """Which numbers and dates are marks."""
        if self.numbers and cells.dtype.kind in "iuf":
            precision = np.float32 if cells.dtype.kind == "f" and cells.dtype.itemsize == 4 else np.float64
            return np.isin(cells.to_numpy(precision, na_value=np.nan), np.array(self.numbers, precision))
        if self.moments and cells.dtype.kind == "M":
            in_utc = cells.dt.tz_convert(None) if cells.dt.tz else cells
            return np.array(in_utc.dt.as_unit("us").isin(self.moments))
        if (self.numbers or self.moments) and cells.dtype.kind == "O":
            return np.array([self._is_typed_mark(cell) for cell in cells], dtype=bool)
        return np.zeros(len(cells), dtype=bool)

    def _is_typed_mark(self, cell: object) -> bool:
        if isinstance(cell, datetime.date):
            return pd.Timestamp(cell) in self.moments
        return isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool) and float(cell) in self.numbers


@functools.lru_cache(maxsize=64)
def marks_of(missing: tuple[str, ...]) -> Marks:
    text = pd.Series(missing, dtype="str").str.strip()
    values = read_numbers(text, ".").fillna(read_numbers(text, ","))
    # A date counts only if the order of its day and month is not in doubt.
    day_first = read_dates(text, "day-first")
    month_first = read_dates(text, "month-first")
    moments = day_first.fillna(month_first)
    moments = moments[moments == month_first.fillna(day_first)]
    return Marks(frozenset(text.str.lower()), tuple(values.dropna()), tuple(moments))


def with_plain_spellings(missing: tuple[str, ...], decimal: str | None, dates: str | None) -> tuple[str, ...]:
    """Add -1.5 to a file's -1,5, and 1900-02-01 to its 01.02.1900, for the rows that arrive typed."""
    text = pd.Series(missing, dtype="str").str.strip()
    values = read_numbers(text[text.str.contains("[.,]")], decimal or ".").dropna()
    moments = read_dates(text, dates or "day-first").dropna()
    plain_numbers = [f"{value:.15g}" for value in values]
    plain_dates = [str(moment).removesuffix(" 00:00:00") for moment in moments]
    return tuple(dict.fromkeys([*missing, *plain_numbers, *plain_dates]))
