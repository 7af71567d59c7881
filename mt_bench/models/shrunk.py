"""Any model, with a cautious effect in place of what it has learnt of each rare state."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model, states_of
from mt_bench.schema.columns import Schema
from mt_bench.schema.states import States


@dataclass(frozen=True)
class RareStates:
    """One column's rare gaps and codes. The arrays have an entry for each of `states.numbers`, from 0."""

    states: States
    is_rare: Array
    stand_in: float  # the value that the model gets in place of a rare one
    shifts: Array  # (numbers, outputs)


@dataclass(frozen=True)
class Shrunk:
    """A row in a rare state gets the scores that it would have with the stand-in, plus that state's shift.

    A shift depends on one column, and is the same for all numbers on its scale. So every shape of `model` is kept.
    """

    model: Model
    schema: Schema
    columns: tuple[RareStates, ...]

    @property
    def states(self) -> tuple[States, ...]:
        return states_of(self.model)

    def predict(self, rows: Array) -> Array:
        replaced, shifts = self.replaced_and_shifts(rows)
        return np.asarray(self.model.predict(replaced) + sum(shifts))

    def replaced_and_shifts(self, rows: Array) -> tuple[Array, list[Array]]:
        """The rows with their stand-ins, and their shifts for each of `columns`."""
        replaced = np.array(rows, float)
        shifts = []
        for column in self.columns:
            numbers = column.states.numbers(self.schema, rows)
            replaced[column.is_rare[numbers], column.states.position] = column.stand_in
            shifts.append(column.shifts[numbers])
        return replaced, shifts
