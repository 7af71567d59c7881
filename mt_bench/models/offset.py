"""A model that corrects an offset: a score, such as today's tariff, that each row brings with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.models.base import Model, states_of
from mt_bench.schema.columns import Column
from mt_bench.schema.states import States


@dataclass(frozen=True)
class Offset:
    """What an estimator remembers of the offsets that it was fitted with.

    It trained as if every row had the mean offset. `unit` is one unit of its scores, in the offset's. If `is_in_table`,
    the offset is the column of that name. Otherwise it came beside the table, and is 0 wherever none is given.
    """

    column: Column
    unit: float
    is_in_table: bool


@dataclass(frozen=True)
class WithOffset:
    """A model of rows whose last column is the offset. `model` gets the other columns."""

    model: Model
    offset: Offset

    @property
    def states(self) -> tuple[States, ...]:
        return states_of(self.model)

    def predict(self, rows: Array) -> Array:
        shifts = (rows[:, -1:] - self.offset.column.mean) / self.offset.unit
        return np.asarray(self.model.predict(np.ascontiguousarray(rows[:, :-1])) + shifts)


def checked_offsets(offset: Any, n_rows: int) -> Array:
    """One finite number for each row."""
    try:
        values = np.broadcast_to(np.asarray(offset, dtype=float), n_rows)
    except (TypeError, ValueError):
        raise InputError(f"offset must be one number, or one for each of the {n_rows} rows.") from None
    wrong = np.flatnonzero(~np.isfinite(values))
    if len(wrong):
        raise InputError(f"Every row needs its offset, but position {wrong[0]} has {values[wrong[0]]:g}. Correct it.")
    return values
