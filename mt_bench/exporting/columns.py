"""The inputs of an ONNX file: the user's columns, read as the model's schema reads them."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.importers.exported import NUMERIC_KINDS, is_text
from mt_bench.exporting.graph import Graph, Value
from mt_bench.models.fitted import FittedModel
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema, category_key
from mt_bench.tables.marks import Marks, marks_of


@dataclass(frozen=True)
class Columns:
    """`numbers` has a line for each of the numeric columns at `positions`, and `is_off_scale` marks gaps and codes.

    `codes` has each other column's category, with one past the last for none. With `fills`, the model that reads
    these columns takes filled rows.
    """

    schema: Schema
    positions: list[int]
    numbers: Value
    is_off_scale: Value
    codes: dict[int, Value]
    fills: bool

    def any_line(self, graph: Graph) -> Value:
        """A value with a column for each row, over which a constant can be spread."""
        return self.numbers or graph.Reshape(next(iter(self.codes.values())), [1, -1])


def read_columns(graph: Graph, fitted: FittedModel, *, fills: bool) -> Columns:
    """Give the graph an input for each of the model's columns."""
    schema = fitted.schema_
    inputs = [graph.add_input(str(column.name), is_text=is_text(column)) for column in schema.columns]
    positions = []
    codes = {}
    for position, column in enumerate(schema.columns):
        if column.kind in NUMERIC_KINDS:
            positions.append(position)
        else:
            codes[position] = _category_codes(graph, column, inputs[position])
    if not positions:
        return Columns(schema, positions, numbers="", is_off_scale="", codes=codes, fills=fills)
    numeric_columns = [schema.columns[position] for position in positions]
    numbers = graph.Reshape(graph.stacked([inputs[position] for position in positions]), [len(positions), -1])
    if fitted.origin_:
        numbers = _with_marks_as_gaps(graph, numbers, numeric_columns, marks_of(tuple(fitted.origin_.habits.missing)))
    return Columns(schema, positions, numbers, _is_off_scale(graph, numbers, numeric_columns), codes, fills)


def category_values(column: Column) -> list[float]:
    """What our rows hold for each of a column's `Columns.codes`."""
    no_category = NO_CATEGORY if column.kind == "category" else np.nan
    return [*range(len(column.categories)), no_category]


def _category_codes(graph: Graph, column: Column, values: Value) -> Value:
    n_categories = len(column.categories)
    if is_text(column):
        keys = [category_key(category) for category in column.categories] or [""]
        codes = list(range(len(keys)))
        return graph.LabelEncoder(values, keys_strings=keys, values_int64s=codes, default_int64=n_categories)
    return graph.LabelEncoder(
        values,
        keys_tensor=np.array(column.categories, float),
        values_tensor=np.arange(n_categories),
        default_tensor=np.array([n_categories]),
    )


def _with_marks_as_gaps(graph: Graph, numbers: Value, columns: list[Column], marks: Marks) -> Value:
    if not marks.words:
        return numbers
    days = [(moment - pd.Timestamp(0)) / pd.Timedelta(days=1) for moment in marks.moments]
    marks_by_line = [days if column.kind == "date" else marks.numbers for column in columns]
    for is_mark in _equal_to(graph, numbers, marks_by_line):
        numbers = graph.Where(is_mark, np.nan, numbers)
    return numbers


def _is_off_scale(graph: Graph, numbers: Value, columns: list[Column]) -> Value:
    """As `Column.is_off_scale`: a gap, a special code, or a value outside the column's valid range."""
    specials = [column.special for column in columns]
    is_off_scale = graph.IsNaN(numbers)
    for is_code in _equal_to(graph, numbers, [special.codes if special else () for special in specials]):
        is_off_scale = graph.Or(is_off_scale, is_code)
    ranges = np.array([(special.low, special.high) if special else (-np.inf, np.inf) for special in specials])
    if np.isfinite(ranges).any():
        is_outside = graph.Or(graph.Less(numbers, ranges[:, :1]), graph.Greater(numbers, ranges[:, 1:]))
        is_off_scale = graph.Or(is_off_scale, is_outside)
    return is_off_scale


def _equal_to(graph: Graph, numbers: Value, values_by_line: list[Any]) -> list[Value]:
    """Where each line equals the first of its values, where it equals the second, and so on."""
    padded = np.array(list(zip_longest(*values_by_line, fillvalue=np.nan)), float)
    return [graph.Equal(numbers, values[:, None]) for values in padded]
