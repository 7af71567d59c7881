"""Rows as boosters take them: a category as its code, and a gap as NaN."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import NO_CATEGORY, Schema
from mt_bench.schema.encoder import Flags
from mt_bench.schema.encoding import MAX_ONE_HOT
from mt_bench.schema.states import States

MOST_CATEGORIES = 255  # in one column; rarer ones count as missing
LEAST_ROWS = 10  # of a category that gets a code though it is not among the commonest `MAX_ONE_HOT`


def categories_told_apart(schema: Schema, rows: Array) -> tuple[int, ...]:
    """For each column, how many of its commonest categories get a code of their own."""
    limits = []
    for position, column in enumerate(schema.columns):
        codes = rows[:, position] if column.kind == "category" else np.zeros(0)
        counts = np.bincount(codes[codes >= 0].astype(int))
        n_frequent = int(np.count_nonzero(counts >= LEAST_ROWS))
        limits.append(min(max(n_frequent, MAX_ONE_HOT), MOST_CATEGORIES))
    return tuple(limits)


@dataclass(frozen=True)
class NativeEncoder:
    """An input for each column, then those of the partial orders, then a state's number for each of `marked`.

    A number is NaN where it is off its scale, unless training showed no such row: then it is the median. A column
    whose categories are all in one chain becomes their rank. `as_table` gives whole numbers for the categories,
    with -1 for none, in a DataFrame.
    """

    schema: Schema
    orders: tuple[Flags, ...]
    states: tuple[States, ...]
    marked: tuple[States, ...]
    as_table: bool = False
    limits: tuple[int, ...] = ()  # from `categories_told_apart`; by default all are `MOST_CATEGORIES`

    @cached_property
    def _chains(self) -> dict[int, Flags]:
        """The orders that rank all the categories of their column, by its position."""
        return {
            order.position: order
            for order in self.orders
            if (order.at_or_below | order.at_or_below.T).all()
            and len(order.codes) == self.schema.columns[order.position].n_codes
        }

    @cached_property
    def _partial(self) -> list[Flags]:
        return [order for order in self.orders if order.position not in self._chains]

    @cached_property
    def rising(self) -> Array:
        """For each input, whether an order of categories needs the model to rise in it."""
        flags = [True for order in self._partial for _ in order.codes]
        columns = [position in self._chains for position in range(len(self.schema.columns))]
        return np.array(columns + flags + [False] * len(self.marked))

    @cached_property
    def categorical(self) -> list[int]:
        """The inputs that hold the codes of categories."""
        return [
            position
            for position, column in enumerate(self.schema.columns)
            if column.kind == "category" and position not in self._chains
        ]

    @cached_property
    def sources(self) -> Array:
        """For each input, the position of the column that it comes from."""
        flags = [order.position for order in self._partial for _ in order.codes]
        return np.array([*range(len(self.schema.columns)), *flags, *(states.position for states in self.marked)])

    @cached_property
    def coded(self) -> list[int]:
        """The inputs that are not quantities: the categories, and the numbers of states."""
        return [*self.categorical, *range(len(self.rising) - len(self.marked), len(self.rising))]

    def __call__(self, rows: Array, dtype: DTypeLike = float) -> Any:
        inputs = np.array(self.schema.impute(rows), dtype)
        state_numbers = {states.position: states.numbers(self.schema, rows) for states in self.states}
        for position, numbers in state_numbers.items():
            inputs[numbers > 0, position] = np.nan
        for position, chain in self._chains.items():
            ranks = np.full(len(chain.codes) + 1, np.nan)  # the last is for no category
            ranks[chain.codes.astype(int)] = chain.at_or_below.sum(axis=0)
            inputs[:, position] = ranks[rows[:, position].astype(int)]

        appended = []
        for order in self._partial:
            is_named = rows[:, order.position, None] == order.codes
            inputs[is_named.any(axis=1), order.position] = NO_CATEGORY  # the flags stand in for the code
            appended.append(is_named @ order.at_or_below.T)
        appended += [state_numbers[states.position] for states in self.marked]

        codes = inputs[:, self.categorical]
        limits = np.take(self.limits, self.categorical) if self.limits else MOST_CATEGORIES
        inputs[:, self.categorical] = np.where((codes < 0) | (codes >= limits), np.nan, codes)
        if appended:
            inputs = np.column_stack([inputs, *appended])
        return self._to_table(inputs) if self.as_table else inputs

    def _to_table(self, inputs: Array) -> pd.DataFrame:
        table = pd.DataFrame(inputs).fillna(dict.fromkeys(self.categorical, NO_CATEGORY))
        return table.astype(dict.fromkeys(self.categorical, int)).add_prefix("x")
