"""Each column's values, in as few *cells* as some trees can tell apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.trees import Trees
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema

FARTHEST = 1e38  # a proof is about the numbers that float32 holds


@dataclass(frozen=True)
class Cells:
    """`values` has one for each cell: the intervals (`lows`, `highs`] in order, then categories, codes and gaps."""

    values: Array
    lows: Array
    highs: Array


def split_points(trees: Trees, schema: Schema, sources: Array, encode: Callable[[Array], Array]) -> list[Array]:
    """For each column of numbers, the largest value that goes left at each of its splits, in the user's units."""
    columns = schema.columns
    input_of = [int(np.argmax(sources == position)) for position in range(len(columns))]
    thresholds = [_thresholds(trees, column, index) for column, index in zip(columns, input_of, strict=True)]

    # All columns are handled at once, in arrays of shape (thresholds, columns) that are padded at the bottom.
    counts = [len(values) for values in thresholds]
    n_rows = max(1, *counts)
    is_used = np.arange(n_rows)[:, None] < counts
    targets = np.column_stack([np.pad(values, (0, n_rows - len(values))) for values in thresholds])
    ranges = np.array([_range_of(column) for column in columns])
    low = np.tile(ranges[:, 0], (n_rows, 1))
    high = np.tile(ranges[:, 1], (n_rows, 1))

    def inputs_at(rows: Array) -> Array:
        """A code is no number, so its neighbour is encoded in its place."""
        is_code = np.column_stack([column.is_off_scale(values) for column, values in zip(columns, rows.T, strict=True)])
        neighbours = np.nextafter(rows, np.where(rows < high, np.inf, -np.inf))
        return np.asarray(encode(np.where(is_code, neighbours, rows))[:, input_of])

    points = np.where(is_used, targets, low).clip(low, high)
    is_scaled = (is_used & (inputs_at(points) != targets)).any()
    if is_scaled:
        points = _largest_float_where(lambda rows: inputs_at(rows) <= targets, low, high)
    return [np.unique(values[used]) for values, used in zip(points.T, is_used.T, strict=True)]


def _thresholds(trees: Trees, column: Column, input_index: int) -> Array:
    if column.kind not in ("number", "date"):
        return np.zeros(0)
    thresholds = np.unique(trees.thresholds[trees.features == input_index])
    return np.asarray(thresholds[np.abs(thresholds) < FARTHEST])


def _range_of(column: Column) -> tuple[float, float]:
    """The lowest and the highest value that counts as a quantity."""
    if column.kind not in ("number", "date"):
        return 0.0, 0.0
    if not column.special:
        return -FARTHEST, FARTHEST
    return max(column.special.low, -FARTHEST), min(column.special.high, FARTHEST)


def _largest_float_where(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Bisect over the floats themselves, so that the answer is exact to the last bit."""
    below = _ranks(low)
    above = _ranks(high) + 1
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)  # their mean, without overflow
        holds_there = holds(_floats(middle))
        below = np.where(holds_there, middle, below)
        above = np.where(holds_there, above, middle)
    return _floats(below)


def _ranks(values: Array) -> Array:
    """Whole numbers in the order of the floats."""
    return np.asarray(np.sign(values).astype(np.int64) * np.abs(values).view(np.int64))


def _floats(ranks: Array) -> Array:
    return np.asarray(np.sign(ranks) * np.abs(ranks).view(float))


def cells_of(
    column: Column, splits: Array, codes: Array, is_mark: Callable[[Array], Array], *, has_gaps: bool
) -> Cells:
    """`splits` are the column's `split_points`, and `codes` those that the model keeps apart."""
    categories = np.arange(len(column.categories), dtype=float)
    if column.kind == "category":
        values = np.append(categories, NO_CATEGORY) if has_gaps else categories
        return Cells(values, lows=np.zeros(0), highs=np.zeros(0))
    if column.kind == "ordinal":
        return Cells(np.append(categories, np.nan), lows=categories - 1, highs=categories)
    low, high = _range_of(column)
    inner_edges = splits[(splits >= low) & (splits < high)]
    lows = np.append(np.nextafter(low, -np.inf), inner_edges)
    highs = np.append(inner_edges, high)
    numbers = _roundest_numbers(column, lows, highs, is_mark)
    has_number = numbers > lows
    values = np.concatenate([numbers[has_number], _codes_and_gaps(column, codes, has_gaps)])
    return Cells(values, lows[has_number], highs[has_number])


def _roundest_numbers(column: Column, lows: Array, highs: Array, is_mark: Callable[[Array], Array]) -> Array:
    """For each interval, a short number near the column's usual values, which reads well in a counter-example."""
    margin = (column.high - column.low) / 10 or 1.0
    nearest = np.clip(column.fill, lows, highs)
    middles = np.maximum(lows, nearest - margin) / 2 + np.minimum(highs, nearest + margin) / 2
    numbers = np.where(column.is_off_scale(highs), np.nextafter(highs, -np.inf), highs)
    for digits in range(15, -1, -1):
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = middles.round(digits) + 0.0  # no negative zero
        is_usable = (rounded > lows) & (rounded <= highs) & ~is_mark(rounded) & ~column.is_off_scale(rounded)
        numbers = np.where(is_usable, rounded, numbers)
    return numbers


def _codes_and_gaps(column: Column, codes: Array, has_gaps: bool) -> Array:
    """One value for each way in which a cell can be no quantity."""
    values = list(codes)
    if has_gaps:
        values.append(np.nan)
    special = column.special
    if special:
        values += special.codes
        values += [outside for outside in (special.low - 0.5, special.high + 0.5) if np.isfinite(outside)]
    return np.unique(values)
