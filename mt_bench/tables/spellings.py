"""Numbers and dates as people write them. Each function reads a column of text one way, with NaN where it cannot."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from mt_bench.tables.amounts import GAPS, unit_names, without_name

_CURRENCY = "[$€£¥₹]"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_TIME = r"(?:,?[ T]\d{1,2}:\d\d.{0,70})?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_TIME}|-(?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d)({_TIME})$"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? "
_NAMED_MONTH = rf"(?:\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH}(?: \d\d?,?)?[- ]\d{{4}}){_TIME}"
SHORT_YEAR = rf"\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ]\d\d{_TIME}"
_ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_COMPACT = r"\d{8}(?:T\d{4,6}Z?)?"  # a date only where the column is known to hold dates
_CLOCK = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?"
# Names that stand for several zones, such as CST, IST and BST, are left out.
_ZONES = {"Z|UTC?|GMT|WET": 0, "CET|WEST|MEZ": 1, "CEST|EET|MESZ": 2, "EEST|MSK": 3, "JST|KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "EDT": -4, "EST": -5, "MDT": -6, "MST|PDT": -7, "PST": -8}

_SIGN = re.compile(rf"[{GAPS}]*(?:{_CURRENCY}|%\s*$)[{GAPS}]*")
_NO_CENTS = re.compile("[0-9][.,][-–—]$")
_INFINITY = re.compile("(?i:[+-]?(?:inf|infinity|∞))")


class _Notation:
    """How numbers are written with one decimal mark. The other mark, spaces and apostrophes may group thousands."""

    def __init__(self, mark: str, other: str) -> None:
        self.mark = mark
        in_threes = [f"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+" for separators in (other, GAPS)]
        as_in_india = f"[1-9][0-9]?(?:[{other}][0-9][0-9])+[{other}][0-9]{{3}}"
        self.ungrouped = f"^{self._pattern('[0-9]+')}$"
        self.grouped = re.compile(self._pattern("|".join(["[0-9]+", *in_threes, as_in_india])))
        self.for_python = str.maketrans(mark, ".", other + GAPS)

    def _pattern(self, whole_part: str) -> str:
        return f"[+-]?(?:(?:{whole_part})(?:[{self.mark}][0-9]*)?|[{self.mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_NOTATIONS = {".": _Notation(".", ","), ",": _Notation(",", ".")}


def read_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Read with `decimal` as the decimal mark. The other mark, spaces and apostrophes may group thousands."""
    notation = _NOTATIONS[decimal]
    numbers = np.full(len(text), np.nan)

    # Arrow reads the plain numbers at once. It is called directly, as pandas adds a millisecond to each step.
    cells = pyarrow.array(text, pyarrow.large_string())
    is_plain = np.asarray(pyarrow.compute.match_substring_regex(cells, notation.ungrouped).fill_null(False))
    plain = cells.filter(is_plain)
    if decimal == ",":
        plain = pyarrow.compute.replace_substring(plain, ",", ".")
    numbers[is_plain] = np.asarray(plain.cast(pyarrow.float64()))

    if not is_plain.all():
        others = cells.filter(~is_plain).fill_null("")
        distinct = others.unique()
        values = np.array([_read_formatted(cell, notation) for cell in distinct.to_pylist()])
        numbers[~is_plain] = values[np.asarray(pyarrow.compute.index_in(others, distinct))]
    return pd.Series(numbers, index=text.index)


def _read_formatted(cell: str, notation: _Notation) -> float:
    """Read a number that may have groups of digits, a currency, a unit, a percent sign or an accountant's minus."""
    bare = cell if notation.grouped.fullmatch(cell) else _without_formatting(cell)
    if notation.grouped.fullmatch(bare):
        number = float(bare.translate(notation.for_python))
        return number / 100 if cell.endswith("%") else number
    return np.inf if _INFINITY.fullmatch(cell) else np.nan


def _without_formatting(cell: str) -> str:
    bare = without_name(cell).replace("−", "-")
    bare = _SIGN.sub("", bare)
    if _NO_CENTS.search(bare):  # the price 12,- has no cents, and is not negative
        bare = bare[:-1]
    if bare.startswith("(") and bare.endswith(")"):
        bare = "-" + bare[1:-1]
    if bare.endswith("-"):
        bare = "-" + bare[:-1]
    return bare


def units(text: pd.Series) -> list[str]:
    """The currencies, units and percent signs among numbers.

    "" stands for a bare number beside percentages or a named unit. Beside a sign such as $ it is taken for the same.
    """
    if not text.str.contains("[^-+0-9.,]").any():
        return []
    names = unit_names(text)
    unnamed = text.drop(names.index)
    signed = unnamed[unnamed.str.contains(f"{_CURRENCY}|%")]
    signs = set(signed.str.replace(f"[^%{_CURRENCY[1:]}", "", regex=True))
    all_units = sorted({*names.unique(), *signs})
    if "%" in signs or len(names):
        bare = unnamed.drop(signed.index)
        if bare.str.contains("[1-9]").any():  # 0 is the same in every unit
            all_units.append("")
    return all_units


def is_sign(unit: str) -> bool:
    """Whether one of `units` is a sign such as $ or %, and no name."""
    return bool(re.fullmatch(f"{_CURRENCY}|%", unit))


def looks_like_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_YEAR_FIRST}|{_YEAR_LAST[1:-1]}|(?:{_WEEKDAY})?{_NAMED_MONTH})")


def read_dates(text: pd.Series, order: str) -> pd.Series:
    """Read with `order` deciding 01/02/2024 and 24-01-25. A time with a zone becomes UTC."""
    if text.str.fullmatch(_ISO_DAY).all():
        return _moments(text, "ISO8601")
    dates = text[looks_like_date(text) | text.str.fullmatch(_COMPACT)]
    if dates.empty:
        return _moments(dates, "ISO8601").reindex(text.index)
    dates = dates.str.replace(f"^{_WEEKDAY}", "", regex=True)
    dates = _with_plain_offsets(dates)
    dates = _in_standard_order(dates, order)
    has_month_name = dates.str.fullmatch(_NAMED_MONTH)
    dates = _with_centuries(dates, has_month_name)
    moments = _moments(dates, "ISO8601")
    if moments.isna().any():
        # The general parser is slow, and would swap a month above 12 with the day, so it gets only what needs it.
        days = dates.str.replace("[, T].*", "", regex=True)
        needs_general_parser = moments.isna() & (has_month_name | _moments(days, "ISO8601").notna())
        moments[needs_general_parser] = _moments(dates[needs_general_parser], "mixed")
    return moments.reindex(text.index)


def _in_standard_order(dates: pd.Series, order: str) -> pd.Series:
    """Write numeric dates as year-month-day, and drop those that `order` cannot apply to."""
    if order == "year-first":
        dates = dates.str.replace(rf"^(\d\d)([- ]{_MONTH}[- ])(\d\d)({_TIME})$", r"\3\2\1\4", regex=True)
        dates = dates[dates.str.fullmatch(SHORT_YEAR) | ~dates.str.fullmatch(_YEAR_LAST)]
    fields = {"day-first": r"\3-\2-\1\4", "month-first": r"\3-\1-\2\4", "year-first": r"\1-\2-\3\4"}[order]
    dates = dates.str.replace(_YEAR_LAST, fields, regex=True)
    return dates[~dates.str.match(r"\d-\d")]  # no year has one digit


def _with_centuries(dates: pd.Series, has_month_name: pd.Series) -> pd.Series:
    """Take a year of two digits for one from 1969 to 2068."""
    numeric = dates.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True)
    numeric = numeric.str.replace(r"^(\d\d)-", r"20\1-", regex=True)
    if not has_month_name.any():
        return numeric
    named = dates.str.replace(r"([a-zA-Z][- ])(69|[7-9]\d)($|[, T])", r"\g<1>19\2\3", regex=True)
    named = named.str.replace(r"^(\d\d?[- ][a-zA-Z]+[- ])(\d\d)($|[, T])", r"\g<1>20\2\3", regex=True)
    return named.where(has_month_name, numeric)


def _with_plain_offsets(dates: pd.Series) -> pd.Series:
    """Spell each zone as +02:00, and drop the dates whose zone is unknown. pandas takes GMT+2 for two hours behind."""
    is_plain = ~dates.str.contains(":") | dates.str.fullmatch(rf"[^:]*{_CLOCK}(?:Z|[+-]\d\d:\d\d)?")
    if is_plain.all():
        return dates
    parts = dates[~is_plain].str.extract(rf"^([^:]*{_CLOCK})\s*(.*)$").dropna()
    local_times, zones = parts[0], parts[1]
    offsets = zones.map({zone: _offset(zone) for zone in zones.unique()}).astype("str")
    return pd.concat([dates[is_plain], (local_times + offsets).dropna()])


def _offset(zone: str) -> str | None:
    zone = zone.upper().replace("−", "-")
    # What follows an offset, as in +0100 CET or +01:00[Europe/Paris], only names it.
    match = re.fullmatch(r"\(?(?:UTC?|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?\)?(?: [A-Z]+| ?[(\[].*)?", zone)
    if match:
        sign, hours, minutes = match.groups(default="00")
        return f"{sign}{hours:0>2}:{minutes}"
    for names, hours_ahead in _ZONES.items():
        if re.fullmatch(names, zone.strip("()")):
            return f"{hours_ahead:+03d}:00"
    return None


def has_unknown_zone(cell: str) -> bool:
    return bool(re.search(_CLOCK, cell)) and _with_plain_offsets(pd.Series([cell], dtype="str")).empty


def _moments(text: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
