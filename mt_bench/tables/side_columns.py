"""Reading the columns that are no features: weights, exposures, groups, times and protected ones."""

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.tables.cells import CellReader

_PERIOD = r"\d{4}(?:[-/ ]?[QHW]|[-/M])\d{1,2}"  # such as 2024-03 or 2024Q1, which sort as text if of one length


def _refuse(reader: CellReader, values: pd.Series, is_wrong: pd.Series, rule: str) -> None:
    """Name the first row that breaks the `rule`, if any does."""
    if not is_wrong.any():
        return
    row = is_wrong.idxmax()
    fault = "is empty" if pd.isna(values[row]) else f"is {values[row]:g}"
    wrong_rows = f"those {is_wrong.sum():,} rows" if is_wrong.sum() > 1 else "that row"
    raise InputError(
        f"Row {row} of {reader.sheet.path}, column {values.name!r} {fault}, but {rule}. Correct or remove {wrong_rows}."
    )


def read_weights(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "number")
    _refuse(reader, values, ~(values >= 0), "a weight must be 0 or more")
    return values


def read_exposures(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "number")
    _refuse(reader, values, ~(values > 0), "an exposure must be above 0")
    return values


def read_scores(reader: CellReader, name: str, role: str) -> pd.Series:
    values = reader.values(name, "number")
    _refuse(reader, values, values.isna(), f"every row needs its {role}")
    return values


def read_groups(reader: CellReader, name: str) -> pd.Series:
    values = reader.values(name, "text")
    _refuse(reader, values, values.isna(), "every row needs its group")
    return values


def read_times(reader: CellReader, name: str) -> pd.Series:
    text = reader.values(name, "text")
    _refuse(reader, text, text.isna(), "every row needs its time")
    if text.str.fullmatch(_PERIOD).all() and text.str.len().nunique() == 1:
        return text
    content = reader.content(name)
    if content == "text":
        raise InputError(
            f"The time {name!r} holds text, such as {text.iloc[0]!r}, which has no order. "
            "Write it as dates, numbers, or periods such as 2024-03 or 2024Q1."
        )
    return reader.values(name, content)


def require_amounts(reader: CellReader, labels: pd.Series, objective: str) -> None:
    """Refuse the labels that an objective with a log link cannot take."""
    if objective == "gamma":
        _refuse(reader, labels, labels <= 0, "the gamma objective needs targets above 0 (tweedie takes zeros)")
    _refuse(reader, labels, labels < 0, f"the {objective} objective needs targets of 0 or more")
