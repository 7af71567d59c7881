"""Numbers and dates as people write them. Each function reads a column of text one way, with NaN where it cannot."""

import re
import warnings

import numpy as np
import pandas as pd

from mt_bench.tables.amounts import GAPS, unit_names, without_names

_CURRENCY = "[$€£¥₹]"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_TIME = r"(?:,?[ T]\d{1,2}:\d\d.{0,70})?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_TIME}|-(?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d)({_TIME})$"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? "
_NAMED_MONTH = rf"(?:\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH}(?: \d\d?,?)?[- ]\d{{4}}){_TIME}"
SHORT_YEAR = rf"\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ]\d\d{_TIME}"
_COMPACT = r"\d{8}(?:T\d{4,6}Z?)?"  # a date only where the column is known to hold dates
_CLOCK = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?"
# Names that stand for several zones, such as CST, IST and BST, are left out.
_ZONES = {"Z|UTC?|GMT|WET": 0, "CET|WEST|MEZ": 1, "CEST|EET|MESZ": 2, "EEST|MSK": 3, "JST|KST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "EDT": -4, "EST": -5, "MDT": -6, "MST|PDT": -7, "PST": -8}


def read_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Read with `decimal` as the decimal mark. The other mark, spaces and apostrophes may group thousands."""
    mark, other = ("[.]", ",") if decimal == "." else (",", ".")
    is_plain = text.str.fullmatch(rf"[+-]?(?:\d+(?:{mark}\d*)?|{mark}\d+){_EXPONENT}".replace(r"\d", "[0-9]"))
    numbers = pd.Series(np.nan, index=text.index)
    numbers[is_plain] = _floats(text[is_plain], decimal)
    rest = text[~is_plain]
    if rest.empty:
        return numbers
    bare = without_names(rest).str.replace("−", "-")
    bare = bare.str.replace(rf"[{GAPS}]*(?:{_CURRENCY}|%\s*$)[{GAPS}]*", "", regex=True)
    bare = bare.str.replace("([0-9][.,])[-–—]$", r"\1", regex=True)  # the price 12,- has no cents, and is not negative
    bare = bare.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    in_threes = [rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+" for group in (other, GAPS)]
    grouped = "|".join([*in_threes, rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"])  # the last as in India
    pattern = rf"[+-]?(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+){_EXPONENT}".replace(r"\d", "[0-9]")
    digits = bare[bare.str.fullmatch(pattern)].str.replace(f"[{other}{GAPS}]", "", regex=True)
    numbers[digits.index] = _floats(digits, decimal) / np.where(rest[digits.index].str.endswith("%"), 100, 1)
    numbers[rest.index[rest.str.fullmatch("(?i:[+-]?(?:inf|infinity|∞))")]] = np.inf
    return numbers


def _floats(text: pd.Series, decimal: str) -> np.ndarray:
    return np.asarray((text if decimal == "." else text.str.replace(",", ".")).astype("float64[pyarrow]"), dtype=float)


def units(text: pd.Series) -> list[str]:
    """The currencies, units and percent signs among numbers.

    "" stands for a bare number beside percentages or a named unit. Beside a sign such as $ it is taken for the same.
    """
    names = unit_names(text)
    unnamed = text.drop(names.index)
    signed = unnamed[unnamed.str.contains(f"{_CURRENCY}|%")]
    signs = set(signed.str.replace(f"[^%{_CURRENCY[1:]}", "", regex=True))
    found = sorted({*names.unique(), *signs})
    if ("%" in signs or len(names)) and unnamed.drop(signed.index).str.contains("[1-9]").any():
        found.append("")
    return found


def is_sign(unit: str) -> bool:
    """Whether one of `units` is a sign such as $ or %, and no name."""
    return bool(re.fullmatch(f"{_CURRENCY}|%", unit))


def looks_like_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_YEAR_FIRST}|{_YEAR_LAST[1:-1]}|(?:{_WEEKDAY})?{_NAMED_MONTH})")


def read_dates(text: pd.Series, order: str) -> pd.Series:
    """Read with `order` deciding 01/02/2024 and 24-01-25. A time with a zone becomes UTC."""
    dates = text[looks_like_date(text) | text.str.fullmatch(_COMPACT)].str.replace(f"^{_WEEKDAY}", "", regex=True)
    dates = _with_plain_offsets(dates)
    if order == "year-first":
        dates = dates.str.replace(rf"^(\d\d)([- ]{_MONTH}[- ])(\d\d)({_TIME})$", r"\3\2\1\4", regex=True)
        dates = dates[dates.str.fullmatch(SHORT_YEAR) | ~dates.str.fullmatch(_YEAR_LAST)]
    fields = {"day-first": r"\3-\2-\1\4", "month-first": r"\3-\1-\2\4", "year-first": r"\1-\2-\3\4"}[order]
    iso = dates.str.replace(_YEAR_LAST, fields, regex=True)
    iso = iso[~iso.str.match(r"\d-\d")]  # no year has one digit
    is_named = iso.str.fullmatch(_NAMED_MONTH)
    iso = iso.where(is_named, iso.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True))
    iso = iso.where(is_named, iso.str.replace(r"^(\d\d)-", r"20\1-", regex=True))
    iso = iso.where(~is_named, iso.str.replace(r"([a-zA-Z][- ])(69|[7-9]\d)($|[, T])", r"\g<1>19\2\3", regex=True))
    iso = iso.where(~is_named, iso.str.replace(r"^(\d\d?[- ][a-zA-Z]+[- ])(\d\d)($|[, T])", r"\g<1>20\2\3", regex=True))
    moments = _moments(iso, "ISO8601")
    # The general parser is slow, and would swap a month above 12 with the day, so it gets only what needs it.
    needs_more = moments.isna() & (is_named | _moments(iso.str.replace("[, T].*", "", regex=True), "ISO8601").notna())
    moments[needs_more] = _moments(iso[needs_more], "mixed")
    return moments.reindex(text.index)


def _with_plain_offsets(dates: pd.Series) -> pd.Series:
    """Spell each zone as +02:00, and drop the dates whose zone is unknown. pandas takes GMT+2 for two hours behind."""
    is_plain = ~dates.str.contains(":") | dates.str.fullmatch(rf"[^:]*{_CLOCK}(?:Z|[+-]\d\d:\d\d)?")
    if is_plain.all():
        return dates
    parts = dates[~is_plain].str.extract(rf"^([^:]*{_CLOCK})\s*(.*)$").dropna()
    offsets = parts[1].map({zone: _offset(zone) for zone in parts[1].unique()}).astype("str")
    return pd.concat([dates[is_plain], (parts[0] + offsets).dropna()])


def _offset(zone: str) -> str | None:
    zone = zone.upper().replace("−", "-")
    # What follows an offset, as in +0100 CET or +01:00[Europe/Paris], only names it.
    if found := re.fullmatch(r"\(?(?:UTC?|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?\)?(?: [A-Z]+| ?[(\[].*)?", zone):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    return next((f"{hours:+03d}:00" for names, hours in _ZONES.items() if re.fullmatch(names, zone.strip("()"))), None)


def has_unknown_zone(cell: str) -> bool:
    return bool(re.search(_CLOCK, cell)) and _with_plain_offsets(pd.Series([cell], dtype="str")).empty


def _moments(text: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
