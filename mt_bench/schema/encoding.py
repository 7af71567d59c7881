"""Rows to learner inputs: scaled numbers and one-hot categories."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Column, Schema

Scaling = Literal["standard", "minmax", "raw"]

MAX_ONE_HOT = 100  # per column; rarer categories share the all-zero code of an unseen one


def input_columns(schema: Schema) -> Array:
    """For each encoded input, the position of the column that it comes from. Numbers come first."""
    sources = _numeric_positions(schema)
    for position, column in enumerate(schema.columns):
        if column.kind == "category":
            sources += [position] * min(column.n_codes, MAX_ONE_HOT)
    return np.array(sources, dtype=np.int64)


def encode(schema: Schema, rows: Array, scaling: Scaling = "standard", dtype: DTypeLike = np.float32) -> Array:
    """Encode imputed `rows`, in the order of `input_columns`."""
    sources = input_columns(schema)
    inputs = np.zeros((len(rows), len(sources)), dtype=dtype)
    numeric = _numeric_positions(schema)
    columns = [schema.columns[position] for position in numeric]
    inputs[:, : len(numeric)] = _scaled(rows[:, numeric], columns, scaling)
    for position in np.unique(sources[len(numeric) :]):
        slots = np.flatnonzero(sources == position)
        inputs[:, slots[0] : slots[-1] + 1] = rows[:, position, None] == np.arange(len(slots))
    return inputs


def _numeric_positions(schema: Schema) -> list[int]:
    return [position for position, column in enumerate(schema.columns) if column.kind != "category"]


def _scaled(numbers: Array, columns: list[Column], scaling: Scaling) -> Array:
    if scaling == "raw":
        return numbers
    if scaling == "standard":
        origins = [column.mean for column in columns]
        units = [column.spread for column in columns]
    else:
        origins = [column.low for column in columns]
        units = [(column.high - column.low) or 1.0 for column in columns]
    # The learner never saw a constant column vary, so that column must not move a prediction.
    varies = np.array([column.high > column.low for column in columns])
    return np.asarray((numbers - origins) * (varies / np.array(units)))
