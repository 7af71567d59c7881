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
        """Record how `reader` has read a training file."""
        decimal = reader.settled.get("decimal")
        dates = reader.settled.get("dates")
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
        marks = marks_of(tuple(self.habits.missing))
        given = _by_name(table, schema, source)
        columns = dict.fromkeys(schema.names)
        if notes is None:
            columns = {column.name: _if_clean(given[column.name], column, marks) for column in schema.columns}
        unread = Schema(tuple(column for column in schema.columns if columns[column.name] is None))
        if unread.columns:
            reader = self._reader_in_memory(pd.DataFrame({name: given[name] for name in unread.names}), source)
            try:
                conformed = conform(reader, unread)
            except InputError as error:
                advice = ". Send numbers plain, dates as 2024-01-25 and gaps as null."
                raise InputError(_ADVICE_FOR_FILES.sub(advice, str(error))) from None
            columns |= {name: values.reset_index(drop=True) for name, values in conformed.items()}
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
    """The table's column for each of the schema's, however its name is spelled."""
    names = list(map(str, table.columns))
    model_names = set(schema.names)
    for position, name in enumerate(names):
        # pandas has its own name for a column that has none.
        if name == f"Unnamed: {position}" and name not in model_names:
            names[position] = f"column {position + 1}"
    columns = {}
    for column in schema.columns:
        name = _require(column, names, source)
        if names.count(name) > 1:
            raise InputError(f"The column {name!r} appears more than once in {source}. Rename or drop the copies.")
        columns[column.name] = table.iloc[:, names.index(name)].reset_index(drop=True)
    return columns


def _require(column: Column, names: list[str], source: object) -> str:
    name = find_column(column.name, names)
    if name is None:
        raise InputError(f"{source} lacks a column that the model uses. {unknown('column', column.name, names)}")
    return name


def _if_clean(cells: pd.Series, column: Column, marks: Marks) -> pd.Series | None:
    """The column with its marks blanked, if nothing else in it needs reading."""
    if column.kind in ("number", "date"):
        if cells.dtype.kind not in ("M" if column.kind == "date" else "biuf"):
            return None
        if cells.dtype.kind == "f" and (np.abs(cells.to_numpy(float, na_value=np.nan)) > LARGEST).any():
            return None
        if not marks.words:
            return cells
        is_mark = marks.in_typed(cells)
        return cells.mask(is_mark) if is_mark.any() else cells
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # a cell holds a list
        return None
    known = {category for category in column.categories if isinstance(category, str) and is_no_mark(category, marks)}
    if not known.issuperset(distinct):
        return None
    return pd.Series(pd.Categorical.from_codes(codes, list(distinct), validate=False))


def is_no_mark(category: str, marks: Marks) -> bool:
    """Whether a category is none of the user's marks for a missing value, as a word or as a number."""
    if category.lower() in marks.words:
        return False
    return not (marks.numbers and re.fullmatch(_DECIMAL, category) and float(category) in marks.numbers)


def conform(reader: CellReader, schema: Schema, learnt: Collection[Any] = ()) -> pd.DataFrame:
    """The schema's columns, found by name and read as the kinds that they had in training.

    `learnt` names those whose gaps the model keeps apart.
    """
    names = [_require(column, reader.sheet.names, reader.sheet.path) for column in schema.columns]
    reader.used = [name for name, column in zip(names, schema.columns, strict=True) if not column.categories]
    table = {}
    for name, column in zip(names, schema.columns, strict=True):
        if column.kind in ("number", "date"):
            values = reader.values(name, "number" if column.kind == "number" else "date")
            reader.notes += _about_range(values, column)
        else:
            values = _read_known_categories(reader, name, column)
        if column.kind != "category":
            reader.notes += _about_gaps(name, values, are_learnt=column.name in learnt)
        table[column.name] = values
    return pd.DataFrame(table)


def _read_known_categories(reader: CellReader, name: str, column: Column) -> pd.Series:
    _refuse_rounded_ids(reader, name, column)
    text = reader.values(name, "text", known=[category_key(category) for category in column.categories])
    values = known_categories(text, column.categories)
    unseen = text[values.isna() & text.notna()]
    if len(unseen):
        examples = ", ".join(map(repr, unseen.unique()[:3]))
        cause = "unseen or too rare" if column.n_forgotten else "unseen"
        reader.notes.append(
            f"{name!r} has categories {cause} in training, such as {examples}, in {len(unseen):,} row(s). "
            "They count as missing."
        )
    return values


def _about_gaps(name: str, values: pd.Series, *, are_learnt: bool) -> list[str]:
    n_gaps = int(values.isna().sum())
    if not n_gaps:
        return []
    effect = "The model keeps gaps apart from numbers" if are_learnt else "The training median stands in"
    return [f"{name!r} is missing in {n_gaps:,} row(s). {effect}."]


def _refuse_rounded_ids(reader: CellReader, name: str, column: Column) -> None:
    """A float keeps about 16 digits, so a longer id that was read as one could pass for its neighbour."""
    ids = [int(key) for key in map(category_key, column.categories) if re.fullmatch("-?[0-9]{16,300}", key)]
    rounded = {float(number) for number in ids if float(number) != number}
    if not rounded:
        return
    _, typed = reader.filled(name)
    for row, cell in typed.items():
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
        loose_key = loosely(key)
        loose[loose_key] = None if loose_key in loose else category  # one that fits two categories means neither
    meaning = {cell: exact.get(cell, loose.get(loosely(cell))) for cell in text.dropna().unique()}
    return text.astype(object).map(meaning).astype(object)


def loosely(text: str) -> str:
    """A key that ignores letter case and width, a final full stop, padding zeros, and the word for yes or no."""
    key = re.sub(r"^0+(?=\d+$)|\.$", "", fold(unicodedata.normalize("NFKC", text)))
    if re.fullmatch(_DECIMAL, key) and not key.isdigit():  # pandas and spreadsheets turn the code 1.50 into 1.5
        key = f"{Decimal(key).normalize(Context(len(key))):f}"
    return _SYNONYMS.get(key, key)


def _about_range(values: pd.Series, column: Column) -> list[str]:
    """Values far outside the training range often mean another unit."""
    numbers = Schema((column,)).to_rows(values.to_frame(column.name))[:, 0]
    width = column.high - column.low
    far = ((numbers < column.low - width) | (numbers > column.high + width)) & ~column.is_off_scale(numbers)
    if width == 0 or not far.any():
        return []
    first = values.index[far][0]
    return [
        f"{values.name!r} lies far outside its training range in {far.sum():,} row(s), "
        f"such as {values[first]} in row {first}. Check its unit."
    ]
