"""The states that a numeric column can be in, other than holding a number: a gap, or one of its codes."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema

_MOST_CODES = 10  # in one column; rarer ones count as a gap


@dataclass(frozen=True)
class States:
    """The states that training shows in one column, numbered from 1: each of `codes`, and then the gap."""

    position: int
    codes: Array
    has_gaps: bool

    @property
    def count(self) -> int:
        return len(self.codes) + self.has_gaps

    def numbers(self, schema: Schema, rows: Array) -> Array:
        """Each row's state, or 0 where it holds a number. A code that training did not show counts as a gap."""
        values = rows[:, self.position]
        gap_number = len(self.codes) + 1
        numbers = np.where(schema.columns[self.position].is_off_scale(values), gap_number, 0)
        for number, code in enumerate(self.codes, 1):
            numbers[values == code] = number
        return np.asarray(numbers)


def states_in(schema: Schema, rows: Array) -> tuple[States, ...]:
    """The states of each column in which unfilled `rows` have a gap or a code."""
    all_states = []
    for position, column in enumerate(schema.columns):
        values = rows[:, position]
        off_scale = values[column.is_off_scale(values)]
        if not len(off_scale):
            continue
        codes, counts = np.unique(off_scale[~np.isnan(off_scale)], return_counts=True)
        commonest = codes[np.argsort(-counts, stable=True)[:_MOST_CODES]]
        has_gaps = not np.isin(off_scale, commonest).all()
        all_states.append(States(position, np.sort(commonest), has_gaps))
    return tuple(all_states)
