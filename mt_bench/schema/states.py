"""The states that a numeric column can be in, beside holding a number: a gap, or one of its codes."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema

_MOST_CODES = 10  # in one column; rarer ones count as a gap


@dataclass(frozen=True)
class States:
    """Those that the training rows show in one column, numbered from 1: each of `codes`, and then the gap."""

    position: int
    codes: Array
    has_gaps: bool

    @property
    def count(self) -> int:
        return len(self.codes) + self.has_gaps

    def numbers(self, schema: Schema, rows: Array) -> Array:
        """Each row's state, or 0 where it holds a number. A code that training did not show counts as a gap."""
        values = rows[:, self.position]
        numbers = schema.columns[self.position].is_off_scale(values) * (len(self.codes) + 1)
        for number, code in enumerate(self.codes, 1):
            numbers[values == code] = number
        return np.asarray(numbers)


def states_in(schema: Schema, rows: Array) -> tuple[States, ...]:
    """For each column in which unfilled `rows` have a gap or a code."""
    found = []
    for position, column in enumerate(schema.columns):
        if len(off := rows[column.is_off_scale(rows[:, position]), position]):
            codes, counts = np.unique(off[~np.isnan(off)], return_counts=True)
            kept = np.sort(codes[np.argsort(-counts, stable=True)[:_MOST_CODES]])
            found.append(States(position, kept, not np.isin(off, kept).all()))
    return tuple(found)
