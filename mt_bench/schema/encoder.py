"""The step from rows to what a learner sees, as data that a fitted model keeps."""

import itertools
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from mt_bench.arrays import Array
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoding import Scaling, encode, input_columns


@dataclass(frozen=True)
class Curve:
    """One input: a piecewise-linear function of a column, flat beyond its knots."""

    position: int
    knots: Array
    heights: Array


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
    """Scaled numbers and one-hot categories, then the `curves`, then the `flags`."""

    schema: Schema
    curves: tuple[Curve, ...] = ()
    scaling: Scaling = "standard"
    flags: tuple[Flags, ...] = ()

    @cached_property
    def sources(self) -> Array:
        """For each input, the position of the column that it comes from."""
        further = [curve.position for curve in self.curves] + [f.position for f in self.flags for _ in f.codes]
        return np.array([*input_columns(self.schema), *further])

    def __call__(self, rows: Array, dtype: DTypeLike = np.float32) -> Array:
        plain = encode(self.schema, rows, self.scaling, dtype)
        curves = np.empty((len(self.curves), len(rows)), dtype)
        for heights, curve in zip(curves, self.curves, strict=True):
            heights[:] = np.interp(rows[:, curve.position], curve.knots, curve.heights)
        further = [curves.T] if self.curves else []
        for flags in self.flags:
            is_named = rows[:, flags.position, None] == flags.codes
            plain[np.ix_(is_named.any(axis=1), self.sources[: plain.shape[1]] == flags.position)] = 0
            further.append(is_named @ flags.at_or_below.T)
        return np.hstack([plain, *further]) if further else plain

    def variants(self, inputs: Array, values: Mapping[int, Array]) -> Array:
        """k variants of each encoded row, from column position -> (rows, k) values. Only those are encoded again."""
        variants = np.repeat(inputs, next(iter(values.values())).shape[1], axis=0)
        for position, numbers in values.items():
            curves = tuple(replace(curve, position=0) for curve in self.curves if curve.position == position)
            flags = tuple(replace(flags, position=0) for flags in self.flags if flags.position == position)
            alone = Encoder(Schema((self.schema.columns[position],)), curves, self.scaling, flags)
            variants[:, self.sources == position] = alone(numbers.reshape(-1, 1))
        return variants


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

    @cached_property
    def picked(self) -> Array:
        """For each column of the table, the encoder's input that it stands for."""
        sources = self.encoder.sources
        is_first = np.isin(np.arange(len(sources)), np.unique(sources, return_index=True)[1])
        kept = np.flatnonzero(is_first | ~np.isin(sources, self.whole))
        return kept[np.argsort(sources[kept], stable=True)]

    @cached_property
    def names(self) -> list[str]:
        """Several boosters refuse punctuation in a name, and all refuse a name that repeats."""
        columns, sources = self.encoder.schema.columns, self.encoder.sources[self.picked]
        names, taken = [], {str(columns[at].name) for at in self.whole}
        for at in sources:
            stem = name = str(columns[at].name)
            if at not in self.whole:
                stem = re.sub(r"[^\w .-]", "_", stem)
                numbered = (f"{stem}_{number}" for number in itertools.count())
                plain = [] if columns[at].kind == "category" else [stem]
                taken.add(name := next(each for each in itertools.chain(plain, numbered) if each not in taken))
            names.append(name)
        return names

    def __call__(self, rows: Array, dtype: DTypeLike = float) -> pd.DataFrame:
        inputs, sources = self.encoder(rows, dtype)[:, self.picked], self.encoder.sources[self.picked]
        is_whole = np.isin(sources, self.whole)
        inputs[:, is_whole] = rows[:, sources[is_whole]]
        return pd.DataFrame(inputs, columns=self.names)


def encoder_for(schema: Schema, scaling: Scaling | None) -> Encoder | Decoder:
    return Decoder(schema) if scaling is None else Encoder(schema, scaling=scaling)
