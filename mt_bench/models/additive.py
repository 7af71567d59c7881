"""A sum of short tables: each holds a score for every bin of a column, or for every pair of bins of two columns."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.bins import Bins
from mt_bench.schema.columns import Schema
from mt_bench.schema.states import States


@dataclass(frozen=True)
class CellTotals:
    """What the labelled training rows add up to in each cell of a table.

    `weights` are the rows' weights times their exposures. `actual` and `expected` are sums under those weights.
    """

    n_rows: Array
    weights: Array
    actual: Array
    expected: Array


@dataclass(frozen=True)
class Table:
    """`scores` has an axis for each of the one or two columns at `positions`, which have these `bins`."""

    positions: tuple[int, ...]
    bins: tuple[Bins, ...]
    scores: Array
    totals: CellTotals | None = None

    def __post_init__(self) -> None:
        has_distinct_columns = len(set(self.positions)) == len(self.bins)
        if self.scores.shape != tuple(bins.count for bins in self.bins) or not has_distinct_columns:
            raise ValueError("The scores do not fit the bins.")

    def cells(self, schema: Schema, rows: Array) -> Array:
        """Each row's place in the flattened `scores`."""
        by_column = zip(self.positions, self.bins, strict=True)
        numbers = [bins.of_values(schema.columns[position], rows[:, position]) for position, bins in by_column]
        return np.asarray(np.ravel_multi_index(numbers, self.scores.shape))

    def sums(self, cells: Array, values: Array) -> Array:
        """The rows' `values`, added up in the shape of the table."""
        return np.bincount(cells, values, self.scores.size).reshape(self.scores.shape)


@dataclass(frozen=True)
class AdditiveTables:
    """`baseline` plus the row's score in each table. `states` are the gaps and codes that training showed."""

    schema: Schema
    states: tuple[States, ...]
    baseline: float
    tables: tuple[Table, ...]

    def predict(self, rows: Array) -> Array:
        scores = np.full(len(rows), float(self.baseline))
        for table in self.tables:
            scores += table.scores.ravel()[table.cells(self.schema, rows)]
        return scores[:, None]
