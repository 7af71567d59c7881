"""Reading new rows as a fitted model's training rows were read."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Context, Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.errors import InputError, unknown
from mt_bench.schema.columns import Column, Schema, category_key
from mt_bench.tables.cells import LARGEST, CellReader
from mt_bench.tables.header import find_column, fold
from mt_bench.tables.marks import Marks, marks_of, with_plain_spellings
from mt_bench.tables.options import MISSING, ReadingOptions
from mt_bench.tables.reading import IN_MEMORY, Sheet

_ADVICE_FOR_FILES = re.compile(r"\. (Correct the cell|Give --|Write the column).*")
_DECIMAL = r"[+-]?[0-9]*\.?[0-9]+(?:e[+-]?[0-9]{1,2})?"
_SYNONYMS = {"y": "yes", "true": "yes", "1": "yes", "n": "no", "false": "no", "0": "no"}


@dataclass(frozen=True)
class Origin:
    """What a model keeps, as `origin_`, about the file that it was fitted on. Its columns are in `schema_`.

    `ways` pairs a column's name with its decimal mark or date order. Every field is plain data, and a new one needs a
    plain default, which stored models fall back on.
    """

    target: str
    habits: ReadingOptions
    ways: tuple[tuple[str, str], ...] = ()
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    protected: tuple[str, ...] = ()

    @classmethod
    def of(cls, reader: CellReader, target: str, classes: Iterable[Any] = ()) -> "Origin":
        decimal, dates = reader.settled.get("decimal"), reader.settled.get("dates")
        kept = [*reader.options.not_missing, *(label for label in classes if str(label).lower() in MISSING)]
        habits = ReadingOptions(
            reader.sheet.separator,
            decimal=decimal,
            dates=dates,
            missing=with_plain_spellings(reader.options.missing, decimal, dates),
            not_missing=tuple(dict.fromkeys(kept)),
        )
        return cls(target, habits, tuple(reader.ways.items()))

    def reader(self, sheet: Sheet, options: ReadingOptions | None = None) -> CellReader:
        return CellReader(sheet, options or ReadingOptions(), self.habits, dict(self.ways))

    def read(
        self, table: pd.DataFrame, schema: Schema, source: str = "the table", notes: list[str] | None = None
    ) -> pd.DataFrame:
        """The schema's columns from rows in memory, read as those of a file are. Reading them again changes nothing.

        A column that is already typed and clean passes straight through, unless `notes` is there to hear about it.
        """
        marks, found = marks_of(tuple(self.habits.missing)), _by_name(table, schema, source)
        columns = {c.name: None if notes is not None else _if_clean(found[c.name], c, marks) for c in schema.columns}
        if rest := tuple(column for column in schema.columns if columns[column.name] is None):
            reader = self._reader_in_memory(pd.DataFrame({c.name: found[c.name] for c in rest}), source)
            try:
                columns |= {name: read.reset_index(drop=True) for name, read in conform(reader, Schema(rest)).items()}
            except InputError as error:
                advice = ". Send numbers plain, dates as 2024-01-25 and gaps as null."
                raise InputError(_ADVICE_FOR_FILES.sub(advice, str(error))) from None
            if notes is not None:
                notes += reader.notes
        return pd.DataFrame(columns, copy=False).set_axis(table.index)

    def read_for_training(self, table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
        """`table`, with the schema's columns as the kinds that they had. Unlike `read`, it keeps new categories."""
        table = table.copy(deep=False)
        for column in schema.columns:
            cells = table[column.name]
            if column.kind == "category":
                reader = self._reader_in_memory(cells.to_frame(), "the table")
                text = reader.values(str(column.name), "text", known=list(map(category_key, column.categories)))
                values = known_categories(text, column.categories).fillna(text)
                table[column.name] = pd.Categorical(values)
            elif column.kind != "ordinal":
                table[column.name] = self.read(cells.to_frame(), Schema((column,)))[column.name].array
            elif not (isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered):
                values = self.read(cells.to_frame(), Schema((column,)))[column.name]
                table[column.name] = pd.Categorical(values.astype(object), column.categories, ordered=True)
        return table

    def _reader_in_memory(self, cells: pd.DataFrame, source: str) -> CellReader:
        numbered = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
        return self.reader(Sheet(Path(source), numbered, self.habits.separator, IN_MEMORY))


def _by_name(table: pd.DataFrame, schema: Schema, source: str) -> dict[Any, pd.Series]:
    names, own, columns = list(map(str, table.columns)), set(schema.names), {}
    # pandas has its own name for a column that has none.
    names = [
        f"column {at + 1}" if name == f"Unnamed: {at}" and name not in own else name for at, name in enumerate(names)
    ]
    for column in schema.columns:
        name = _require(column, names, source)
        if names.count(name) > 1:
            raise InputError(f"The column {name!r} appears more than once in {source}. Rename or drop the copies.")
        columns[column.name] = table.iloc[:, names.index(name)].reset_index(drop=True)
    return columns


def _require(column: Column, names: list[str], source: object) -> str:
    if (name := find_column(column.name, names)) is None:
        raise InputError(f"{source} lacks a column that the model uses. {unknown('column', column.name, names)}")
    return name


def _if_clean(cells: pd.Series, column: Column, marks: Marks) -> pd.Series | None:
    """The column with its marks blanked, if nothing else in it needs reading."""
    if column.kind in ("number", "date"):
        if cells.dtype.kind not in ("M" if column.kind == "date" else "biuf"):
            return None
        if cells.dtype.kind == "f" and (np.abs(cells.to_numpy(float, na_value=np.nan)) > LARGEST).any():
            return None
        return cells.mask(is_mark) if marks.words and (is_mark := marks.in_typed(cells)).any() else cells
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # a cell holds a list
        return None
    known = {category for category in column.categories if isinstance(category, str) and is_no_mark(category, marks)}
    if not known.issuperset(distinct):
        return None
    return pd.Series(pd.Categorical.from_codes(codes, list(distinct), validate=False))


def is_no_mark(category: str, marks: Marks) -> bool:
    return category.lower() not in marks.words and not (
        marks.numbers and re.fullmatch(_DECIMAL, category) and float(category) in marks.numbers
    )


def conform(reader: CellReader, schema: Schema, learnt: Collection[Any] = ()) -> pd.DataFrame:
    """The schema's columns, found by name and read as the kinds that they had in training.

    `learnt` names those whose gaps the model keeps apart.
    """
    table, names = {}, [_require(column, reader.sheet.names, reader.sheet.path) for column in schema.columns]
    reader.used = [name for name, column in zip(names, schema.columns, strict=True) if not column.categories]
    for name, column in zip(names, schema.columns, strict=True):
        if column.kind in ("number", "date"):
            values = reader.values(name, "number" if column.kind == "number" else "date")
            reader.notes += _about_range(values, column)
        else:
            _refuse_rounded_ids(reader, name, column)
            text = reader.values(name, "text", known=[category_key(category) for category in column.categories])
            values = known_categories(text, column.categories)
            if len(unseen := text[values.isna() & text.notna()]):
                listed = ", ".join(map(repr, unseen.unique()[:3]))
                cause = "unseen or too rare" if column.n_forgotten else "unseen"
                reader.notes.append(
                    f"{name!r} has categories {cause} in training, such as {listed}, in {len(unseen):,} row(s). "
                    "They count as missing."
                )
        if column.kind != "category" and (gaps := int(values.isna().sum())):
            effect = (
                "The model keeps gaps apart from numbers" if column.name in learnt else "The training median stands in"
            )
            reader.notes.append(f"{name!r} is missing in {gaps:,} row(s). {effect}.")
        table[column.name] = values
    return pd.DataFrame(table)


def _refuse_rounded_ids(reader: CellReader, name: str, column: Column) -> None:
    """A float keeps about 16 digits, so a longer id that was read as one could pass for its neighbour."""
    ids = [int(key) for key in map(category_key, column.categories) if re.fullmatch("-?[0-9]{16,300}", key)]
    if rounded := {float(number) for number in ids if float(number) != number}:
        for row, cell in reader.filled(name)[1].items():
            if isinstance(cell, float) and cell in rounded:
                raise InputError(
                    f"Row {row} of {reader.sheet.path}, column {name!r}: {cell!r} is an id that has lost its last "
                    "digits. Keep that column as text."
                )


def known_categories(text: pd.Series, categories: Iterable[Any]) -> pd.Series:
    """Map each cell to the category that it spells, exactly or else loosely, and to NaN if there is none."""
    exact = {category_key(category): category for category in categories}
    loose: dict[str, Any] = {}
    for key, category in exact.items():
        loose[loosely(key)] = None if loosely(key) in loose else category
    meaning = {cell: exact.get(cell, loose.get(loosely(cell))) for cell in text.dropna().unique()}
    return text.astype(object).map(meaning).astype(object)


def loosely(text: str) -> str:
    """Without letter case or width, a final full stop, idle zeros, or the choice of word for yes."""
    key = re.sub(r"^0+(?=\d+$)|\.$", "", fold(unicodedata.normalize("NFKC", text)))
    if re.fullmatch(_DECIMAL, key) and not key.isdigit():  # pandas and spreadsheets turn the code 1.50 into 1.5
        key = f"{Decimal(key).normalize(Context(len(key))):f}"
    return _SYNONYMS.get(key, key)


def _about_range(values: pd.Series, column: Column) -> list[str]:
    """Values far outside the training range often mean another unit."""
    numbers, width = Schema((column,)).to_rows(values.to_frame(column.name))[:, 0], column.high - column.low
    far = ((numbers < column.low - width) | (numbers > column.high + width)) & ~column.is_off_scale(numbers)
    if width == 0 or not far.any():
        return []
    first = values.index[far][0]
    return [
        f"{values.name!r} lies far outside its training range in {far.sum():,} row(s), "
        f"such as {values[first]} in row {first}. Check its unit."
    ]
