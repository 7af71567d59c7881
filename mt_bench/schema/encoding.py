"""Rows to learner inputs: scaled numbers and one-hot categories."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema

Scaling = Literal["standard", "minmax", "raw"]

MAX_ONE_HOT = 100  # per column; rarer categories share the all-zero code of an unseen one


def input_columns(schema: Schema) -> Array:
    """For each encoded input, the position of the column that it comes from. Numbers come first."""
    numbers = [at for at, column in enumerate(schema.columns) if column.kind != "category"]
    levels = [
        at
        for at, column in enumerate(schema.columns)
        if column.kind == "category"
        for _ in range(min(column.n_codes, MAX_ONE_HOT))
    ]
    return np.array(numbers + levels, dtype=np.int64)


def encode(schema: Schema, rows: Array, scaling: Scaling = "standard", dtype: DTypeLike = np.float32) -> Array:
    """Encode imputed `rows`, in the order of `input_columns`."""
    sources = input_columns(schema)
    inputs = np.zeros((len(rows), len(sources)), dtype=dtype)
    numbers = [at for at, column in enumerate(schema.columns) if column.kind != "category"]
    described = [schema.columns[at] for at in numbers]
    if scaling == "standard":
        origin, unit = [c.mean for c in described], [c.spread for c in described]
    else:
        origin, unit = [c.low for c in described], [(c.high - c.low) or 1.0 for c in described]
    # A column that was constant in training taught the learner nothing, so it must not move a prediction.
    gain = np.array([c.high > c.low for c in described]) / np.array(unit)
    inputs[:, : len(numbers)] = rows[:, numbers] if scaling == "raw" else (rows[:, numbers] - origin) * gain
    for at in np.unique(sources[len(numbers) :]):
        slots = np.flatnonzero(sources == at)
        inputs[:, slots[0] : slots[-1] + 1] = rows[:, at, None] == np.arange(len(slots))
    return inputs
