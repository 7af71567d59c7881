"""The step from rows to what a learner sees, as data that a fitted model keeps."""

import itertools
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoding import Scaling, encode, input_columns
from mt_bench.schema.states import States


@dataclass(frozen=True)
class Curve:
    """One input: a piecewise-linear function of a column, flat beyond its knots."""

    position: int
    knots: Array
    heights: Array


@dataclass(frozen=True)
class Tails:
    """A column with outliers. Beyond `low` and `high` it grows as a logarithm, and it is scaled after that."""

    position: int
    low: float
    high: float
    origin: float
    unit: float

    def __call__(self, values: Array) -> Array:
        inside = values.clip(self.low, self.high)
        knee = (self.high - self.low) / 30  # an excess well below this is kept nearly as it is
        beyond = knee * (np.log(knee + np.abs(values - inside)) - np.log(knee))
        return np.asarray((inside + np.copysign(beyond, values - inside) - self.origin) / self.unit)


@dataclass(frozen=True)
class Flags:
    """Ordered categories as the inputs "at or above c", one for each c of `codes`, in place of their one-hot inputs.

    Moving up the order only turns flags on, so a model that rises in every flag obeys exactly that partial order.
    """

    position: int
    codes: Array
    at_or_below: Array


@dataclass(frozen=True)
class Encoder:
    """Scaled numbers and one-hot categories, then the `curves`, then the `flags`, then a flag for each of the `states`.

    With `states` it takes unfilled rows. A number that is in one of them is the median or, with `keeps_gaps`, NaN.
    """

    schema: Schema
    curves: tuple[Curve, ...] = ()
    scaling: Scaling = "standard"
    flags: tuple[Flags, ...] = ()
    states: tuple[States, ...] = ()
    keeps_gaps: bool = False
    tails: tuple[Tails, ...] = ()

    @cached_property
    def sources(self) -> Array:
        """For each input, the position of the column that it comes from."""
        of_curves = [curve.position for curve in self.curves]
        of_flags = [flags.position for flags in self.flags for _ in flags.codes]
        of_states = [states.position for states in self.states for _ in range(states.count)]
        return np.array([*input_columns(self.schema), *of_curves, *of_flags, *of_states])

    @cached_property
    def is_state(self) -> Array:
        """For each input, whether it is a state's flag."""
        first_state = len(self.sources) - sum(states.count for states in self.states)
        return np.arange(len(self.sources)) >= first_state

    @property
    def first_curve(self) -> int:
        """The number of its first curve's input."""
        return len(input_columns(self.schema))

    def __call__(self, rows: Array, dtype: DTypeLike = np.float32) -> Array:
        filled = self.schema.impute(rows) if self.states else rows
        inputs = encode(self.schema, filled, self.scaling, dtype)
        for tails in self.tails:
            inputs[:, self._first_input(tails.position)] = tails(filled[:, tails.position])

        appended = []
        if self.curves:
            appended.append(self._curve_heights(filled, dtype))
        for flags in self.flags:
            is_named = filled[:, flags.position, None] == flags.codes
            is_one_hot = self.sources[: inputs.shape[1]] == flags.position
            inputs[np.ix_(is_named.any(axis=1), is_one_hot)] = 0
            appended.append(is_named @ flags.at_or_below.T)
        for states in self.states:
            state_numbers = states.numbers(self.schema, rows)
            appended.append(state_numbers[:, None] == np.arange(1, states.count + 1))
            if self.keeps_gaps:
                inputs[state_numbers > 0, self._first_input(states.position)] = np.nan
        return np.hstack([inputs, *appended]) if appended else inputs

    def _first_input(self, position: int) -> int:
        return int(np.argmax(self.sources == position))

    def _curve_heights(self, rows: Array, dtype: DTypeLike) -> Array:
        heights = np.empty((len(self.curves), len(rows)), dtype)
        for number, curve in enumerate(self.curves):
            heights[number] = np.interp(rows[:, curve.position], curve.knots, curve.heights)
        return heights.T


@dataclass(frozen=True)
class Decoder:
    """Rows back to a table, for a learner that reads its own columns. Categories named in `plain` lose their dtype."""

    schema: Schema
    plain: tuple[Hashable, ...] = ()
    as_array: bool = False

    def __call__(self, rows: Array, dtype: DTypeLike = float) -> Any:
        table = self.schema.to_table(rows)
        for name in self.plain:
            table[name] = np.asarray(table[name])
        return table.to_numpy() if self.as_array else table


@dataclass(frozen=True)
class Numbers:
    """An encoder's inputs as a table with named columns, in the order of the user's own, for anyone's estimator.

    The columns at the positions in `whole` stay one column under their own name, with a category as its code.
    """

    encoder: Encoder
    whole: tuple[int, ...] = ()

    @property
    def states(self) -> tuple[States, ...]:
        return self.encoder.states

    @cached_property
    def picked(self) -> Array:
        """For each column of the table, the encoder's input that it stands for."""
        sources = self.encoder.sources
        is_first = np.isin(np.arange(len(sources)), np.unique(sources, return_index=True)[1])
        kept = np.flatnonzero(is_first | self.encoder.is_state | ~np.isin(sources, self.whole))
        return kept[np.argsort(sources[kept], stable=True)]

    @cached_property
    def names(self) -> list[str]:
        """The table's column names. Several boosters refuse punctuation in one, and all refuse one that repeats."""
        columns = self.encoder.schema.columns
        taken = {str(columns[position].name) for position in self.whole}
        names = []
        for number in self.picked:
            position = self.encoder.sources[number]
            is_state = self.encoder.is_state[number]
            name = str(columns[position].name)
            if is_state or position not in self.whole:
                stem = re.sub(r"[^\w .-]", "_", name)
                if is_state:
                    stem += "_state"
                name = _unused_name(stem, taken, always_numbered=columns[position].kind == "category")
                taken.add(name)
            names.append(name)
        return names

    def __call__(self, rows: Array, dtype: DTypeLike = float) -> pd.DataFrame:
        inputs = self.encoder(rows, dtype)[:, self.picked]
        sources = self.encoder.sources[self.picked]
        columns = self.encoder.schema.columns
        is_code = np.isin(sources, [position for position in self.whole if columns[position].kind == "category"])
        inputs[:, is_code] = rows[:, sources[is_code]]
        return pd.DataFrame(inputs, columns=self.names)


def _unused_name(stem: str, taken: set[str], *, always_numbered: bool) -> str:
    if not always_numbered and stem not in taken:
        return stem
    numbered = (f"{stem}_{number}" for number in itertools.count())
    return next(name for name in numbered if name not in taken)


def encoder_for(schema: Schema, scaling: Scaling | None) -> Encoder | Decoder:
    """With no scaling, the learner gets a table of the user's own columns."""
    return Decoder(schema) if scaling is None else Encoder(schema, scaling=scaling)
