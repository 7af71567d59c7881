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
        inside, knee = values.clip(self.low, self.high), (self.high - self.low) / 30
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
        further = [curve.position for curve in self.curves] + [f.position for f in self.flags for _ in f.codes]
        further += [states.position for states in self.states for _ in range(states.count)]
        return np.array([*input_columns(self.schema), *further])

    @cached_property
    def is_state(self) -> Array:
        """For each input, whether it is a state's flag."""
        return np.arange(len(self.sources)) >= len(self.sources) - sum(states.count for states in self.states)

    @property
    def first_curve(self) -> int:
        """The number of its first curve's input."""
        return len(input_columns(self.schema))

    def __call__(self, rows: Array, dtype: DTypeLike = np.float32) -> Array:
        unfilled, rows = rows, self.schema.impute(rows) if self.states else rows
        plain = encode(self.schema, rows, self.scaling, dtype)
        for tails in self.tails:
            plain[:, np.argmax(self.sources == tails.position)] = tails(rows[:, tails.position])
        curves = np.empty((len(self.curves), len(rows)), dtype)
        for heights, curve in zip(curves, self.curves, strict=True):
            heights[:] = np.interp(rows[:, curve.position], curve.knots, curve.heights)
        further = [curves.T] if self.curves else []
        for flags in self.flags:
            is_named = rows[:, flags.position, None] == flags.codes
            plain[np.ix_(is_named.any(axis=1), self.sources[: plain.shape[1]] == flags.position)] = 0
            further.append(is_named @ flags.at_or_below.T)
        for states in self.states:
            numbers = states.numbers(self.schema, unfilled)
            further.append(numbers[:, None] == np.arange(1, states.count + 1))
            if self.keeps_gaps:
                plain[numbers > 0, np.argmax(self.sources == states.position)] = np.nan
        return np.hstack([plain, *further]) if further else plain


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
        """Several boosters refuse punctuation in a name, and all refuse a name that repeats."""
        columns, sources = self.encoder.schema.columns, self.encoder.sources[self.picked]
        names, taken = [], {str(columns[at].name) for at in self.whole}
        for at, is_state in zip(sources, self.encoder.is_state[self.picked], strict=True):
            stem = name = str(columns[at].name)
            if is_state or at not in self.whole:
                stem = re.sub(r"[^\w .-]", "_", stem) + "_state" * bool(is_state)
                numbered = (f"{stem}_{number}" for number in itertools.count())
                plain = [] if columns[at].kind == "category" else [stem]
                taken.add(name := next(each for each in itertools.chain(plain, numbered) if each not in taken))
            names.append(name)
        return names

    def __call__(self, rows: Array, dtype: DTypeLike = float) -> pd.DataFrame:
        inputs, sources = self.encoder(rows, dtype)[:, self.picked], self.encoder.sources[self.picked]
        is_whole = np.isin(sources, [at for at in self.whole if self.encoder.schema.columns[at].kind == "category"])
        inputs[:, is_whole] = rows[:, sources[is_whole]]
        return pd.DataFrame(inputs, columns=self.names)


def encoder_for(schema: Schema, scaling: Scaling | None) -> Encoder | Decoder:
    return Decoder(schema) if scaling is None else Encoder(schema, scaling=scaling)
