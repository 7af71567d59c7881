"""Reading the columns that are no features: weights, exposures, groups, times and protected ones."""

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.cells import CellReader

_PERIOD = r"\d{4}(?:[-/ ]?[QHW]|[-/M])\d{1,2}"  # such as 2024-03 or 2024Q1, which sort as text if of one length


def _refuse(reader: CellReader, values: pd.Series, is_wrong: pd.Series, rule: str) -> pd.Series:
    if is_wrong.any():
        row = is_wrong.idxmax()
        found = "is empty" if pd.isna(values[row]) else f"is {values[row]:g}"
        raise InputError(
            f"Row {row} of {reader.sheet.path}, column {values.name!r} {found}, but {rule}. "
            f"Correct or remove {f'those {is_wrong.sum():,} rows' if is_wrong.sum() > 1 else 'that row'}."
        )
    return values


def read_weights(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "number")
    return _refuse(reader, values, ~(values >= 0), "a weight must be 0 or more")


def read_exposures(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "number")
    return _refuse(reader, values, ~(values > 0), "an exposure must be above 0")


def read_groups(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "text")
    return _refuse(reader, values, values.isna(), "every row needs its group")


def read_times(reader: CellReader, name: str) -> pd.Series:
    text = reader.values(name, "text")
    _refuse(reader, text, text.isna(), "every row needs its time")
    if text.str.fullmatch(_PERIOD).all() and text.str.len().nunique() == 1:
        return text
    if (content := reader.content(name)) == "text":
        raise InputError(
            f"The time {name!r} holds text, such as {text.iloc[0]!r}, which has no order. "
            "Write it as dates, numbers, or periods such as 2024-03 or 2024Q1."
        )
    return reader.values(name, content)


def require_amounts(reader: CellReader, labels: pd.Series, objective: str) -> None:
    """The labels of a log link."""
    if objective == "gamma":
        _refuse(reader, labels, labels <= 0, "the gamma objective needs targets above 0 (tweedie takes zeros)")
    _refuse(reader, labels, labels < 0, f"the {objective} objective needs targets of 0 or more")
