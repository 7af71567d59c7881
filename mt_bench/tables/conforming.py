"""Reading new rows as a fitted model's training rows were read."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mt_bench.errors import InputError, unknown
from mt_bench.tables.cells import MISSING, CellReader
from mt_bench.tables.header import find_column, fold
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.schema import Column, Schema, category_key

_SYNONYMS = {"y": "yes", "true": "yes", "1": "yes", "n": "no", "false": "no", "0": "no"}


@dataclass(frozen=True)
class Origin:
    """What a model keeps, as `origin_`, about the file that it was fitted on. Its columns are in `schema_`."""

    target: str
    habits: ReadingOptions

    @classmethod
    def of(cls, reader: CellReader, target: str) -> "Origin":
        decimal, dates = reader.settled.get("decimal"), reader.settled.get("dates")
        return cls(
            target, ReadingOptions(reader.sheet.separator, decimal=decimal, dates=dates, missing=reader.options.missing)
        )


def conform(reader: CellReader, schema: Schema) -> pd.DataFrame:
    """The schema's columns, found by name and read as the kinds that they had in training."""
    table = {}
    for column in schema.columns:
        if (name := find_column(column.name, reader.sheet.names)) is None:
            hint = unknown("column", column.name, reader.sheet.names)
            raise InputError(f"{reader.sheet.path} lacks a column that the model uses. {hint}")
        if column.kind in ("number", "date"):
            values = reader.values(name, "number" if column.kind == "number" else "date")
            reader.notes += _about_range(values, column)
        else:
            text = reader.values(name, "text")
            values = known_categories(text, column.categories)
            for category in column.categories:
                if category_key(category).lower() in MISSING:  # a model fitted in Python may know a region "NA"
                    values = values.mask(reader.sheet.cells[name] == category, category)
            if len(unseen := text[values.isna() & text.notna()]):
                listed = ", ".join(map(repr, unseen.unique()[:3]))
                reader.notes.append(
                    f"{name!r} has categories unseen in training, such as {listed}, in {len(unseen):,} row(s). "
                    "They count as missing."
                )
        if column.kind != "category" and (gaps := int(values.isna().sum())):
            reader.notes.append(f"{name!r} is missing in {gaps:,} row(s). The training median stands in.")
        table[column.name] = values
    return pd.DataFrame(table)


def known_categories(text: pd.Series, categories: Iterable[Any]) -> pd.Series:
    """Map each cell to the category that it spells, exactly or else loosely, and to NaN if there is none."""
    exact = {category_key(category): category for category in categories}
    loose: dict[str, Any] = {}
    for key, category in exact.items():
        loose[loosely(key)] = None if loosely(key) in loose else category
    meaning = {cell: exact.get(cell, loose.get(loosely(cell))) for cell in text.dropna().unique()}
    return text.astype(object).map(meaning).astype(object)


def loosely(text: str) -> str:
    """Without letter case or width, a final full stop, leading zeros, or the choice of word for yes."""
    key = re.sub(r"^0+(?=\d+$)|\.$", "", fold(unicodedata.normalize("NFKC", text)))
    return _SYNONYMS.get(key, key)


def _about_range(values: pd.Series, column: Column) -> list[str]:
    """Values far outside the training range often mean another unit."""
    numbers, width = Schema((column,)).to_rows(values.to_frame(column.name))[:, 0], column.high - column.low
    far = (numbers < column.low - width) | (numbers > column.high + width)
    if width == 0 or not far.any():
        return []
    first = values.index[far][0]
    return [
        f"{values.name!r} lies far outside its training range in {far.sum():,} row(s), "
        f"such as {values[first]} in row {first}. Check its unit."
    ]
