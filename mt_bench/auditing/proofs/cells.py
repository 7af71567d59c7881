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
    """`values` has one for each cell: the stretches (`lows`, `highs`] in order, then categories, codes and gaps."""

    values: Array
    lows: Array
    highs: Array


def last_lefts(trees: Trees, schema: Schema, sources: Array, encode: Callable[[Array], Array]) -> list[Array]:
    """For each column of numbers, the largest value that goes left at each of its splits, in the user's units."""
    thresholds, firsts = [], [int(np.argmax(sources == at)) for at in range(len(schema.columns))]
    for column, first in zip(schema.columns, firsts, strict=True):
        own = np.unique(trees.thresholds[trees.features == first]) if column.kind in ("number", "date") else np.zeros(0)
        thresholds.append(own[np.abs(own) < FARTHEST])
    depth = max(1, *map(len, thresholds))
    wanted = np.column_stack([np.pad(own, (0, depth - len(own))) for own in thresholds])
    low, high = (np.tile(ends, (depth, 1)) for ends in np.array([_span(column) for column in schema.columns]).T)

    def read(values: Array) -> Array:
        """A code is no number, so its neighbour is read in its place."""
        is_off = np.column_stack(
            [column.is_off_scale(own) for column, own in zip(schema.columns, values.T, strict=True)]
        )
        return np.asarray(
            encode(np.where(is_off, np.nextafter(values, np.where(values < high, np.inf, -np.inf)), values))[:, firsts]
        )

    is_used = np.arange(depth)[:, None] < [len(own) for own in thresholds]
    found = np.where(is_used, wanted, low).clip(low, high)
    if (is_used & (read(found) != wanted)).any():  # the encoder scales, so each float is found by bisection
        below, above = _ranks(low), _ranks(high) + 1
        for _ in range(64):
            middle = (below >> 1) + (above >> 1) + (below & above & 1)
            is_left = read(_floats(middle)) <= wanted
            below, above = np.where(is_left, middle, below), np.where(is_left, above, middle)
        found = _floats(below)
    return [np.unique(own[used]) for own, used in zip(found.T, is_used.T, strict=True)]


def _span(column: Column) -> tuple[float, float]:
    if column.kind not in ("number", "date"):
        return 0.0, 0.0
    special = column.special
    return (max(special.low, -FARTHEST), min(special.high, FARTHEST)) if special else (-FARTHEST, FARTHEST)


def _ranks(values: Array) -> Array:
    """Whole numbers in the order of the floats."""
    return np.asarray(np.sign(values).astype(np.int64) * np.abs(values).view(np.int64))


def _floats(ranks: Array) -> Array:
    return np.asarray(np.sign(ranks) * np.abs(ranks).view(float))


def cells_of(column: Column, ends: Array, codes: Array, is_mark: Callable[[Array], Array], *, has_gaps: bool) -> Cells:
    """`ends` are of `last_lefts`, and `codes` those that the model keeps apart."""
    numbers, none = np.arange(len(column.categories), dtype=float), np.zeros(0)
    if column.kind == "category":
        return Cells(np.append(numbers, [NO_CATEGORY] * has_gaps), none, none)
    if column.kind == "ordinal":
        return Cells(np.append(numbers, np.nan), numbers - 1, numbers)
    low, high = _span(column)
    edges = np.concatenate([[np.nextafter(low, -np.inf)], ends[(ends >= low) & (ends < high)], [high]])
    lows, highs = edges[:-1], edges[1:]
    reach = (column.high - column.low) / 10 or 1.0
    nearest = np.clip(column.fill, lows, highs)
    middles = np.maximum(lows, nearest - reach) / 2 + np.minimum(highs, nearest + reach) / 2
    values = np.where(column.is_off_scale(highs), np.nextafter(highs, -np.inf), highs)
    for digits in range(15, -1, -1):  # the roundest number in a cell stands for it
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = middles.round(digits) + 0.0  # no negative zero
        values = np.where(
            (rounded > lows) & (rounded <= highs) & ~is_mark(rounded) & ~column.is_off_scale(rounded), rounded, values
        )
    states = [*codes, *[np.nan] * has_gaps]
    if special := column.special:
        states += [*special.codes, *(end for end in (special.low - 0.5, special.high + 0.5) if np.isfinite(end))]
    kept = values > lows
    return Cells(np.concatenate([values[kept], np.unique(states)]), lows[kept], highs[kept])
