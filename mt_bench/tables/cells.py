"""Cells to numbers, dates and categories, without ever guessing silently."""

import datetime
import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd

from mt_bench.errors import InputError
from mt_bench.schema.columns import category_key
from mt_bench.tables.amounts import could_be_codes, is_currency, unit_names
from mt_bench.tables.header import fold
from mt_bench.tables.marks import marks_of
from mt_bench.tables.options import DATE_ORDERS, MISSING, ReadingOptions
from mt_bench.tables.reading import IN_MEMORY, Sheet
from mt_bench.tables.spellings import (
    SHORT_YEAR,
    has_unknown_zone,
    is_sign,
    looks_like_date,
    read_dates,
    read_numbers,
    units,
)
from mt_bench.tables.workbook import UNCALCULATED

Content = Literal["number", "date", "text"]

_SAMPLE = 2000  # cells that are enough to tell what a column holds
_UNIT_OF = "unit\t"  # before a column's name in `ways`; no name holds a tab
LARGEST = 1e100  # beyond this, squares overflow
_TYPES: dict[str, tuple[type, ...]] = {
    "number": (numbers.Real, Decimal, np.bool_),
    "date": (datetime.date, np.datetime64),
}


@dataclass(frozen=True)
class _Choice:
    """Ways to read the same text, of which a reading option picks one."""

    option: str
    ways: dict[str, str]  # the option's value -> its spelling on the command line
    read: Callable[[pd.Series, str], pd.Series]
    differs: str  # text that does not match this is the same both ways


_CHOICES = {
    "number": _Choice("decimal", {".": "point", ",": "comma"}, read_numbers, "[.,]"),
    "date": _Choice(
        "dates", {order: order for order in DATE_ORDERS}, read_dates, r"^\d\d?(?:[-/.]\d|[- ][a-zA-Z]+[- ]\d\d(?:$|\D))"
    ),
}


class CellReader:
    """Reads a sheet's columns. `notes` collects what the user should hear, and `ways` how each column was read.

    `ways` also has the currency or unit of each column of amounts, so that a model can refuse another.

    Text such as 1.234 or 01/02/2024 is settled by the options, else by the rest of its column, else by the other
    columns in `used`, else by the file that a model was fitted on: its `habits`, and its own ways in `trained`.
    """

    def __init__(
        self,
        sheet: Sheet,
        options: ReadingOptions,
        habits: ReadingOptions | None = None,
        trained: Mapping[str, str] | None = None,
    ) -> None:
        self.sheet = sheet
        self.options = options
        self._habits = habits or ReadingOptions()
        self.used: Collection[str] = sheet.names
        self.notes = list(sheet.notes)
        self.ways: dict[str, str] = {}
        self.settled: dict[str, str] = {}  # an option -> the first way that a column took
        self._has_model = habits is not None
        self._trained: dict[str, str] = {}
        self._trained_units: dict[str, str] = {}
        for key, way in (trained or {}).items():
            if key.startswith(_UNIT_OF):
                self._trained_units[fold(key.removeprefix(_UNIT_OF))] = way
            else:
                self._trained[fold(key)] = way
        self._marks = marks_of((*options.missing, *self._habits.missing))
        self._filled: dict[str, tuple[pd.Series, pd.Series]] = {}
        self._usual: dict[str, pd.Series] = {}
        self._contents: dict[str, Content] = {}
        self._evidence: dict[Content, set[str]] = {}

    def filled(self, name: str) -> tuple[pd.Series, pd.Series]:
        """A column's cells that are not missing: the text, stripped, and those that came with a type."""
        if name not in self._filled:
            text, typed = _text_and_typed(self.sheet.cells[name].dropna())
            if self._marks.words:
                text = text[~self._marks.in_text(text)]
                typed = typed[~self._marks.in_typed(typed)]
            self._require_calculated(name, text)
            is_usual_mark = text.str.lower().isin(MISSING)
            self._filled[name] = (text[~is_usual_mark], typed)
            self._usual[name] = text[is_usual_mark & (text != "")]
        return self._filled[name]

    def _require_calculated(self, name: str, text: pd.Series) -> None:
        is_uncalculated = text == UNCALCULATED
        if is_uncalculated.any():
            raise InputError(
                f"Row {is_uncalculated.idxmax()} of {self.sheet.path} has a formula in {name!r} that was never "
                "calculated. Open the workbook in a spreadsheet program and save it, or write values in place of "
                "the formulas."
            )

    def usual_marks(self, name: str) -> pd.Series:
        """The cells such as NA, which count as missing though no option says so."""
        self.filled(name)
        return self._usual[name]

    def content(self, name: str) -> Content:
        """What most of a column's cells are."""
        if name not in self._contents:
            self._contents[name] = self._infer_content(name)
        return self._contents[name]

    def _infer_content(self, name: str) -> Content:
        text, typed = self.filled(name)
        stride = len(self.sheet.cells) // _SAMPLE + 1
        text = text.iloc[::stride]
        typed = typed.iloc[::stride]
        typed = typed[np.array([not isinstance(cell, bool | np.bool_) for cell in typed], dtype=bool)]
        half = (len(text) + len(typed)) / 2
        n_numbers = _is_number(text).sum() + _has_type(typed, "number").sum()
        if n_numbers > half:
            n_with_units = len(unit_names(text))
            if n_numbers - n_with_units > half or self._holds_one_quantity(name):
                return "number"
        n_dates = looks_like_date(text).sum() + _has_type(typed, "date").sum()
        return "date" if n_dates > half else "text"

    def _holds_one_quantity(self, name: str) -> bool:
        """Whether a column that names a currency or unit is a quantity. Bands such as "10+ years" are categories."""
        distinct = self.filled(name)[0].drop_duplicates()
        is_number = _is_number(distinct)
        column_units = units(distinct[is_number])
        if len(column_units) != 1 or could_be_codes(distinct):
            return False
        return is_currency(column_units[0]) or bool(is_number.all())

    def values(self, name: str, content: Content, known: Collection[str] = ()) -> pd.Series:
        """The whole column as `content`, with missing values where it has gaps. A `known` category is never a gap."""
        if content == "text":
            return self._whole_column(name, self._as_categories(name, known))
        _, typed = self.filled(name)
        has_right_type = _has_type(typed, content)
        if not has_right_type.all():
            raise self._misfit(name, typed.index[~has_right_type][0], content)
        pieces = self._as_numbers(name) if content == "number" else self._as_dates(name)
        values = self._whole_column(name, pieces)
        return values.mask(self._marks.in_typed(values))

    def _whole_column(self, name: str, pieces: list[pd.Series]) -> pd.Series:
        return pd.concat(pieces).reindex(self.sheet.cells.index).rename(name)

    def _as_categories(self, name: str, known: Collection[str]) -> list[pd.Series]:
        text, typed = self.filled(name)
        kept_marks = self.usual_marks(name)
        if self.sheet.form != "Parquet":  # which has real nulls
            kept_marks = kept_marks[kept_marks.isin([*known, *self.options.not_missing, *self._habits.not_missing])]
        return [_categories(text), kept_marks, _categories(typed.map(category_key).astype("str"))]

    def _as_numbers(self, name: str) -> list[pd.Series]:
        _, typed = self.filled(name)
        pieces = [self._read_text(name, "number"), typed.astype(float)]
        for piece in pieces:
            is_huge = piece.abs() > LARGEST
            if is_huge.any():
                place = self._place(name, is_huge.idxmax())
                raise InputError(f"{place} is infinite or huge. Replace it or leave it blank.")
        self._check_unit(name)
        return pieces

    def _as_dates(self, name: str) -> list[pd.Series]:
        text, typed = self.filled(name)
        typed_dates = pd.to_datetime(typed, utc=True).dt.tz_localize(None).dt.as_unit("us")
        text_dates = self._read_text(name, "date")
        if text.str.fullmatch(SHORT_YEAR).any():
            self.notes.append(f"{name!r} has two-digit years. They were read as 1969 to 2068.")
        return [text_dates, typed_dates]

    def _read_text(self, name: str, content: Content) -> pd.Series:
        """Read a column's text as numbers or dates, and record the way in which it was read."""
        choice = _CHOICES[content]
        text, _ = self.filled(name)
        way = getattr(self.options, choice.option)
        if way == "year-first" and not text.str.fullmatch(SHORT_YEAR).any():
            way = None  # it says nothing about 01/02/2024
        way = way or self._proven(name, content)
        if way or not text.str.contains(choice.differs).any():
            values = choice.read(text, way or next(iter(choice.ways)))
        else:
            way, values = self._best_reading(name, content)
        if way:
            self.ways[name] = way
            self.settled.setdefault(choice.option, way)
        if values.isna().any():
            raise self._misfit(name, values.isna().idxmax(), content, way)
        return values

    def _best_reading(self, name: str, content: Content) -> tuple[str, pd.Series]:
        """Try every way on the whole column. The way is "" if all those that can read it agree."""
        text, _ = self.filled(name)
        readings = self._readings(name, content, text)
        complete = {way: values for way, values in readings.items() if values.notna().all()}
        best = min(readings, key=lambda way: readings[way].isna().sum())
        if len(complete) < 2:
            return best, readings[best]
        for other in complete.values():
            if not other.equals(readings[best]):
                first_doubtful_row = (readings[best] != other).idxmax()
                way = self._settle(name, content, first_doubtful_row, list(complete))
                return way, readings[way]
        return "", readings[best]

    def _readings(self, name: str, content: Content, text: pd.Series) -> dict[str, pd.Series]:
        """The text in each way that is worth considering."""
        choice = _CHOICES[content]
        readings = {way: choice.read(text, way) for way in choice.ways if way != "year-first"}
        if content != "date":
            return readings
        short = text[text.str.fullmatch(SHORT_YEAR)]
        if not short.empty:
            dates = choice.read(text, "year-first")
            # Nearly every 25/01/24 could start with its year, but few do: there, the dates must lie closer that way.
            spans = [other.max() - other.min() for other in readings.values() if other.notna().all()]
            is_closer = dates.notna().all() and all(dates.max() - dates.min() < span for span in spans)
            if is_closer or short.str.match(r"\d\d-\d").any() or self._habit(name, content) == "year-first":
                readings["year-first"] = dates
        return readings

    def _habit(self, name: str, content: Content) -> str | None:
        """The way in which the model's training file wrote this column, or else its others."""
        choice = _CHOICES[content]
        if content == "number" and self._habits.separator != self.sheet.separator:
            return None  # another separator suggests another locale
        way = self._trained.get(fold(name))
        if way in choice.ways:
            return way
        if content == "number" and self.sheet.separator == "," and self._trained:
            return None  # between commas, one column's decimal mark says little about another's
        return getattr(self._habits, choice.option)

    def _ways_of_others(self, content: Content) -> set[str]:
        """The ways that the used columns of this content prove."""
        if content not in self._evidence:
            alike = [name for name in self.used if self.content(name) == content]
            self._evidence[content] = {self._proven(name, content) for name in alike} - {""}
        return self._evidence[content]

    def _settle(self, name: str, content: Content, row: int, ways: list[str]) -> str:
        """Choose for a column that can be read in each of `ways`."""
        choice = _CHOICES[content]
        cell = self.filled(name)[0][row]
        evidence = self._ways_of_others(content)
        between_commas = content == "number" and self.sheet.separator == ","
        overruled = "year-first" in ways or (between_commas and evidence == {","})
        if len(evidence) == 1 and evidence <= set(ways) and not overruled:
            return next(iter(evidence))
        way = self._habit(name, content)
        reason = "as in the model's training file"
        if way is None and between_commas and ("." in cell or "," not in evidence):
            way = "."
            reason = "as is usual between commas"
        if way is None and content == "number" and self.sheet.form == IN_MEMORY:
            way = "."
            reason = "as in JSON"
        if way not in ways:
            flags = [f"--{choice.option} {choice.ways[way]}" for way in ways]
            raise InputError(
                f"{self._place(name, row)}: {cell!r} can be read in {'two' if len(ways) == 2 else 'three'} ways, and "
                f"nothing else in the file settles which. Give {' or '.join(flags)}."
            )
        self.notes.append(f"{cell!r} in {name!r} was read with --{choice.option} {choice.ways[way]}, {reason}.")
        return way

    def _proven(self, name: str, content: Content) -> str:
        """The way that the start of a column can be read, if there is just one."""
        text = self.filled(name)[0]
        ambiguous = text[text.str.contains(_CHOICES[content].differs)].head(_SAMPLE)
        if ambiguous.empty:
            return ""
        ways = [way for way, values in self._readings(name, content, ambiguous).items() if values.notna().all()]
        return ways[0] if len(ways) == 1 else ""

    def _check_unit(self, name: str) -> None:
        """Refuse a column in several units, or in another than the model learnt."""
        text, typed = self.filled(name)
        column_units = units(text.drop_duplicates())
        column = f"The column {name!r} of {self.sheet.path}"
        trained = self._trained_units.get(fold(name))
        if trained and set(column_units) <= {trained, ""}:
            return
        if len(column_units) == 1 and not is_sign(column_units[0]) and (typed != 0).any():
            column_units.append("")
        if len(column_units) > 1:
            listed = " and ".join(unit or "bare numbers" for unit in column_units)
            raise InputError(f"{column} mixes {listed}. Write it in one unit.")
        if not column_units:
            return
        (unit,) = column_units
        if trained or (self._has_model and not is_sign(unit)):
            learnt = f"amounts in {trained}" if trained else "plain numbers"
            raise InputError(f"{column} is in {unit}, but the model learnt {learnt}. Write it as in training.")
        if unit == "%":
            self.notes.append(f"{name!r} holds percentages. They were read as fractions: 5% is 0.05.")
            return
        self.ways[_UNIT_OF + name] = unit
        if not is_sign(unit):
            self.notes.append(f"{name!r} holds amounts in {unit}. They were read as numbers.")

    def _place(self, name: str, row: int) -> str:
        return f"Row {row} of {self.sheet.path}, column {name!r}"

    def _misfit(self, name: str, row: int, content: Content, way: str = "") -> InputError:
        """The error for a cell that is no number or no date."""
        choice = _CHOICES[content]
        cell = str(self.sheet.cells.at[row, name]).strip()
        problem = f"{self._place(name, row)}: {cell[:60]!r} is not a {content}"
        if way and any(choice.read(pd.Series([cell], dtype="str"), other).notna().all() for other in choice.ways):
            return InputError(f"{problem} under --{choice.option} {choice.ways[way]}. Write the column in one way.")
        if content == "date" and has_unknown_zone(cell):
            return InputError(f"{problem} with a known time zone. Write the zone as an offset, such as +02:00.")
        if content == "date" and cell.replace(".", "", 1).isdigit():
            return InputError(f"{problem}. If it is a spreadsheet's day number, format the column as dates.")
        example = " (a row of units, say)" if row == self.sheet.cells.index[0] else ""
        return InputError(
            f"{problem}. Correct the cell or delete the row{example}. If it stands for a missing value, name it with "
            f"--missing; if the column holds no {content}s, fit with --categorical or --ignore."
        )


def _text_and_typed(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Split a column into its text, stripped, and its other cells."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if cells.dtype == object:
        is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
    else:
        is_text = np.full(len(cells), pd.api.types.is_string_dtype(cells.dtype))
    return cells[is_text].astype("str").str.strip(), cells[~is_text]


def _is_number(text: pd.Series) -> pd.Series:
    return read_numbers(text, ".").notna() | read_numbers(text, ",").notna()


def _has_type(typed: pd.Series, content: str) -> np.ndarray:
    if typed.dtype != object:
        return np.full(len(typed), typed.dtype.kind in {"number": "biuf", "date": "M"}[content])
    return np.array([isinstance(cell, _TYPES[content]) for cell in typed], dtype=bool)


def _categories(text: pd.Series) -> pd.Series:
    """Spell categories as they are spelled when pandas or JSON has read them: 2.0 as 2, and TRUE as True."""
    if text.empty:
        return text
    spelled = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return spelled.mask(spelled.str.lower().isin(["true", "false"]), spelled.str.capitalize())
