"""Numbers and dates as people write them. Each function reads a column of text one way, with NaN where it cannot."""

import warnings

import numpy as np
import pandas as pd

_CURRENCY = "[$€£¥₹]"
_GAPS = " \u00a0\u202f\u2009'’"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_TIME = r"(?:,?[ T]\d{1,2}:\d\d.{0,20})?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_TIME}|-(?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d)({_TIME})$"
_NAMED_MONTH = rf"(?:\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH}(?: \d\d?,?)?[- ]\d{{4}}){_TIME}"
SHORT_YEAR = rf"\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ]\d\d{_TIME}"


def read_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """Read with `decimal` as the decimal mark. The other mark, spaces and apostrophes may group thousands."""
    mark, other = ("[.]", ",") if decimal == "." else (",", ".")
    is_plain = text.str.fullmatch(rf"[+-]?(?:\d+(?:{mark}\d*)?|{mark}\d+){_EXPONENT}".replace(r"\d", "[0-9]"))
    numbers = pd.Series(np.nan, index=text.index)
    numbers[is_plain] = _floats(text[is_plain], decimal)
    rest = text[~is_plain]
    if rest.empty:
        return numbers
    bare = rest.str.replace("−", "-").str.replace(rf"[{_GAPS}]*(?:{_CURRENCY}|%\s*$)[{_GAPS}]*", "", regex=True)
    bare = bare.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    in_threes = [rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+" for group in (other, _GAPS)]
    grouped = "|".join([*in_threes, rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"])  # the last as in India
    pattern = rf"[+-]?(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+){_EXPONENT}".replace(r"\d", "[0-9]")
    digits = bare[bare.str.fullmatch(pattern)].str.replace(f"[{other}{_GAPS}]", "", regex=True)
    numbers[digits.index] = _floats(digits, decimal) / np.where(rest[digits.index].str.endswith("%"), 100, 1)
    numbers[rest.index[rest.str.fullmatch("(?i:[+-]?(?:inf|infinity|∞))")]] = np.inf
    return numbers


def _floats(text: pd.Series, decimal: str) -> np.ndarray:
    return np.asarray((text if decimal == "." else text.str.replace(",", ".")).astype("float64[pyarrow]"), dtype=float)


def units(text: pd.Series) -> list[str]:
    """The currency and percent signs among numbers; "" stands for a bare number beside percentages."""
    marked = text[text.str.contains(f"{_CURRENCY}|%")]
    found = sorted(set(marked.str.replace(f"[^%{_CURRENCY[1:]}", "", regex=True)))
    return [*found, ""] if "%" in found and text.drop(marked.index).str.contains("[1-9]").any() else found


def looks_like_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_YEAR_FIRST}|{_YEAR_LAST[1:-1]}|{_NAMED_MONTH})")


def read_dates(text: pd.Series, order: str) -> pd.Series:
    """Read with `order` deciding 01/02/2024. A time with a zone becomes UTC."""
    dates = text[looks_like_date(text)]
    iso = dates.str.replace(_YEAR_LAST, r"\3-\2-\1\4" if order == "day-first" else r"\3-\1-\2\4", regex=True)
    is_named = dates.str.fullmatch(_NAMED_MONTH)
    iso = iso.where(is_named, iso.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True))
    iso = iso.where(is_named, iso.str.replace(r"^(\d\d)-", r"20\1-", regex=True))
    iso = iso.where(~is_named, iso.str.replace(r"([a-zA-Z][- ])(69|[7-9]\d)($|[, T])", r"\g<1>19\2\3", regex=True))
    iso = iso.where(~is_named, iso.str.replace(r"^(\d\d?[- ][a-zA-Z]+[- ])(\d\d)($|[, T])", r"\g<1>20\2\3", regex=True))
    moments = _moments(iso, "ISO8601")
    # The general parser is slow, and would swap a month above 12 with the day, so it gets only what needs it.
    needs_more = moments.isna() & (is_named | _moments(iso.str.replace("[, T].*", "", regex=True), "ISO8601").notna())
    moments[needs_more] = _moments(iso[needs_more], "mixed")
    return moments.reindex(text.index)


def _moments(text: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
