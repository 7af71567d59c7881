"""Cells to numbers, dates and categories, without ever guessing silently."""

import datetime
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import Sheet
from mt_bench.tables.schema import category_key
from mt_bench.tables.spellings import SHORT_YEAR, looks_like_date, read_dates, read_numbers, units

Content = Literal["number", "date", "text"]

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", ".")
_SAMPLE = 2000
_LARGEST = 1e100  # beyond this, squares overflow
_TYPES: dict[str, tuple[type, ...]] = {"number": (numbers.Real, Decimal), "date": (datetime.date,)}


@dataclass(frozen=True)
class _Choice:
    """Two ways to read the same text, of which a reading option picks one."""

    option: str
    ways: dict[str, str]  # the option's value -> its spelling on the command line
    read: Callable[[pd.Series, str], pd.Series]
    differs: str  # text that does not match this is the same both ways


_CHOICES = {
    "number": _Choice("decimal", {".": "point", ",": "comma"}, read_numbers, "[.,]"),
    "date": _Choice("dates", {"day-first": "day-first", "month-first": "month-first"}, read_dates, r"^\d\d?[-/.]\d"),
}


class CellReader:
    """Reads a sheet's columns. `notes` collects what the user should hear, and `settled` the conventions used.

    Text such as 1.234 or 01/02/2024 is settled by the options, else by the rest of its column, else by the other
    columns, else by `habits`: the conventions of the file that a model was fitted on.
    """

    def __init__(self, sheet: Sheet, options: ReadingOptions, habits: ReadingOptions | None = None) -> None:
        self.sheet, self.options, self._habits = sheet, options, habits or ReadingOptions()
        self.notes: list[str] = []
        self.settled: dict[str, str] = {}
        self._markers = [*MISSING, *(marker.strip().lower() for marker in (*options.missing, *self._habits.missing))]
        self._filled: dict[str, tuple[pd.Series, pd.Series]] = {}
        self._evidence: dict[str, set[str]] = {}

    def filled(self, name: str) -> tuple[pd.Series, pd.Series]:
        """A column's cells that are not missing: the text, stripped, and those that came with a type."""
        if name not in self._filled:
            cells = self.sheet.cells[name].dropna()
            if isinstance(cells.dtype, pd.CategoricalDtype):
                cells = cells.astype(object)
            if cells.dtype == object:
                is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
            else:
                is_text = np.full(len(cells), isinstance(cells.dtype, pd.StringDtype))
            text = cells[is_text].astype("str").str.strip()
            self._filled[name] = text[~text.str.lower().isin(self._markers)], cells[~is_text]
        return self._filled[name]

    def content(self, name: str) -> Content:
        """What most of a column's cells are."""
        text, typed = (part.iloc[:: len(self.sheet.cells) // _SAMPLE + 1] for part in self.filled(name))
        if text.empty and typed.empty:
            text, typed = self.filled(name)
        typed = typed[np.array([not isinstance(cell, bool | np.bool_) for cell in typed], dtype=bool)]
        half = (len(text) + len(typed)) / 2
        is_number = read_numbers(text, ".").notna() | read_numbers(text, ",").notna()
        if is_number.sum() + _has_type(typed, "number").sum() > half:
            return "number"
        return "date" if looks_like_date(text).sum() + _has_type(typed, "date").sum() > half else "text"

    def values(self, name: str, content: Content) -> pd.Series:
        """The whole column as `content`, with missing values where it has gaps."""
        text, typed = self.filled(name)
        if content == "text":
            parts = [_categories(text), _categories(typed.map(category_key).astype("str"))]
        else:
            if not (fits := _has_type(typed, content)).all():
                raise self._misfit(name, typed.index[~fits][0], content)
            if content == "number":
                parts = [self._read(name, content), typed.astype(float)]
                self._check_numbers(name, parts)
            else:
                moments = pd.to_datetime(typed, utc=True).dt.tz_localize(None).dt.as_unit("us")
                parts = [self._read(name, content), moments]
                if text.str.fullmatch(SHORT_YEAR).any():
                    self.notes.append(f"{name!r} has two-digit years. They were read as 1969 to 2068.")
        return pd.concat(parts).reindex(self.sheet.cells.index).rename(name)

    def _read(self, name: str, content: Content) -> pd.Series:
        choice, text = _CHOICES[content], self.filled(name)[0]
        way = getattr(self.options, choice.option) or self._proven(name, choice)
        if way or not text.str.contains(choice.differs).any():
            values = choice.read(text, way or next(iter(choice.ways)))
        else:
            both = {way: choice.read(text, way) for way in choice.ways}
            values, other = both.values()
            if not values.equals(other):
                if values.notna().all() and other.notna().all():
                    way = self._settle(name, content, (values != other).idxmax())
                else:
                    way = min(both, key=lambda way: both[way].isna().sum())
                values = both[way]
        if way:
            self.settled.setdefault(choice.option, way)
        if values.isna().any():
            raise self._misfit(name, values.isna().idxmax(), content, way)
        return values

    def _settle(self, name: str, content: Content, row: int) -> str:
        """Choose for a column that can be read both ways."""
        choice, cell = _CHOICES[content], self.filled(name)[0][row]
        if content not in self._evidence:
            self._evidence[content] = {self._proven(other, choice) for other in self.sheet.names} - {""}
        if len(self._evidence[content]) == 1:
            return next(iter(self._evidence[content]))
        way, reason = getattr(self._habits, choice.option), "as in the model's training file"
        if content == "number" and self._habits.separator != self.sheet.separator:
            way = None  # another separator suggests another locale
        if way is None and content == "number" and self.sheet.separator == "," and "." in cell:
            way, reason = ".", "as is usual between commas"
        flags = [f"--{choice.option} {word}" for word in choice.ways.values()]
        if way is None:
            raise InputError(
                f"{self._place(name, row)}: {cell!r} can be read in two ways, and nothing else in the file settles "
                f"which. Give {' or '.join(flags)}."
            )
        self.notes.append(f"{cell!r} in {name!r} was read with --{choice.option} {choice.ways[way]}, {reason}.")
        return str(way)

    def _proven(self, name: str, choice: _Choice) -> str:
        """The way that the start of a column can be read, if there is just one."""
        text = self.filled(name)[0]
        telling = text[text.str.contains(choice.differs)].head(_SAMPLE)
        ways = [way for way in choice.ways if choice.read(telling, way).notna().all()]
        return ways[0] if len(ways) == 1 else ""

    def _check_numbers(self, name: str, parts: list[pd.Series]) -> None:
        for part in parts:
            if (infinite := part.abs() > _LARGEST).any():
                raise InputError(
                    f"{self._place(name, infinite.idxmax())} is infinite or huge. Replace it or leave it blank."
                )
        signs = units(self.filled(name)[0])
        if len(signs) > 1:
            listed = " and ".join(sign or "bare numbers" for sign in signs)
            raise InputError(f"The column {name!r} of {self.sheet.path} mixes {listed}. Write it in one unit.")
        if signs == ["%"]:
            self.notes.append(f"{name!r} holds percentages. They were read as fractions: 5% is 0.05.")

    def _place(self, name: str, row: int) -> str:
        return f"Row {row} of {self.sheet.path}, column {name!r}"

    def _misfit(self, name: str, row: int, content: Content, way: str = "") -> InputError:
        cell, choice = str(self.sheet.cells.at[row, name]).strip(), _CHOICES[content]
        problem = f"{self._place(name, row)}: {cell[:60]!r} is not a {content}"
        if way and any(choice.read(pd.Series([cell], dtype="str"), other).notna().all() for other in choice.ways):
            return InputError(f"{problem} under --{choice.option} {choice.ways[way]}. Write the column in one way.")
        if content == "date" and cell.replace(".", "", 1).isdigit():
            return InputError(f"{problem}. If it is a spreadsheet's day number, format the column as dates.")
        example = " (a row of units, say)" if row == self.sheet.cells.index[0] else ""
        return InputError(
            f"{problem}. Correct the cell or delete the row{example}. If it stands for a missing value, name it with "
            f"--missing; if the column holds no {content}s, fit with --categorical or --ignore."
        )


def _has_type(typed: pd.Series, content: str) -> np.ndarray:
    if typed.dtype != object:
        return np.full(len(typed), typed.dtype.kind in {"number": "biuf", "date": "M"}[content])
    return np.array([isinstance(cell, _TYPES[content]) for cell in typed], dtype=bool)


def _categories(text: pd.Series) -> pd.Series:
    """Spell categories as they are spelled when pandas or JSON has read them: 2.0 as 2, and TRUE as True."""
    spelled = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return spelled.mask(spelled.str.lower().isin(["true", "false"]), spelled.str.capitalize())
