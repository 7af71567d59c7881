"""Monotone rearrangement on a grid (Chernozhukov, Fernández-Val and Galichon, 2009)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from mt_bench.arrays import Array

# (rows, the positions of some columns, points that give those columns' values) -> scores of shape (rows, points)
Scorer = Callable[[Array, list[int], Array], Array]

_CELLS_AT_ONCE = 2_000_000
_EVERYWHERE = 0.1  # errors count mostly where the data are, and by this share everywhere in the bounds


@dataclass(frozen=True)
class Axis:
    """A constrained column: a number's sorted knots and its direction, or category codes and their order.

    `at_or_below[i, j]` says that `knots[i]` is at or below `knots[j]`. Other categories are left as they are.
    `ruler` is (values, their places on the axis, counted in knots). Without it, a number moves evenly between knots.
    """

    position: int
    knots: Array
    sign: int = 1
    at_or_below: Array | None = None
    ruler: tuple[Array, Array] | None = None

    def enforce(self, values: Array) -> Array:
        """Put the last dimension of `values` in order. This keeps any order that the other dimensions have."""
        if self.at_or_below is None:
            return np.sort(values, axis=-1)[..., :: self.sign]
        # A partial order cannot be sorted. Both envelopes are monotone, and equal the values where those are.
        highest_below = np.stack([values[..., below].max(axis=-1) for below in self.at_or_below.T], axis=-1)
        lowest_above = np.stack([values[..., above].min(axis=-1) for above in self.at_or_below], axis=-1)
        return np.asarray((highest_below + lowest_above) / 2)

    def weights(self, values: Array) -> Array:
        """Each row's interpolation weight on each knot, flat outside the grid."""
        if self.at_or_below is not None:
            is_named = values[:, None] == self.knots
            return np.asarray(
                is_named | (~is_named.any(axis=1, keepdims=True) & (np.arange(len(self.knots)) == 0)), float
            )
        numbers = np.arange(len(self.knots))
        places = np.interp(values, *(self.ruler or (self.knots, numbers)))
        return np.asarray(np.maximum(1 - np.abs(places[:, None] - numbers), 0))


def rearranged_scores(scorer: Scorer, axes: Sequence[Axis], rows: Array) -> Array:
    """Score each row by interpolating on the sorted grid through its free features."""
    free = rows.copy()
    for axis in axes:
        named = slice(None) if axis.at_or_below is None else np.isin(rows[:, axis.position], axis.knots)
        free[named, axis.position] = np.nan  # NaN marks the columns that the grid fills in
    table = pd.DataFrame(free)
    grid_of = table.groupby(list(table.columns), sort=False, dropna=False).ngroup().to_numpy()
    order = np.argsort(grid_of, stable=True)
    starts = np.searchsorted(grid_of[order], np.arange(grid_of.max() + 2))
    size = int(np.prod([len(axis.knots) for axis in axes]))
    step, scores = max(_CELLS_AT_ONCE // (size * rows.shape[1]), 1), np.empty(len(rows))
    for first in range(0, len(starts) - 1, step):
        bounds = starts[first : first + step + 1]
        grids = _sorted_grids(scorer, axes, free[order[bounds[:-1]]])
        sharing = order[bounds[0] : bounds[-1]]
        for part in np.array_split(sharing, len(sharing) * size // _CELLS_AT_ONCE + 1):
            values = grids[grid_of[part] - first]
            for axis in reversed(axes):
                values = np.einsum("n...k,nk->n...", values, axis.weights(rows[part, axis.position]))
            scores[part] = values
    return scores[:, None]


def _sorted_grids(scorer: Scorer, axes: Sequence[Axis], free: Array) -> Array:
    mesh = np.meshgrid(*(axis.knots for axis in axes), indexing="ij")
    points, positions = np.stack(mesh, axis=-1).reshape(-1, len(axes)), np.array([axis.position for axis in axes])
    values, is_open = np.empty((len(free), len(points))), np.isnan(free[:, positions])
    for varied in np.unique(is_open, axis=0):  # a category that its order does not name stays as it is
        alike = (is_open == varied).all(axis=1)
        values[alike] = scorer(free[alike], positions[varied].tolist(), points[:, varied])
    values = values.reshape(len(free), *mesh[0].shape)
    for number, axis in enumerate(axes, start=1):
        values = np.moveaxis(axis.enforce(np.moveaxis(values, number, -1)), -1, number)
    return values


def place_knots(scorer: Scorer, candidates: Sequence[Axis], rows: Array, budget: int, tolerance: float) -> list[Axis]:
    """Choose from each axis's candidate knots, so that the grid has at most `budget` points.

    The model's response along each axis is traced through `rows`. Knots are then added one at a time, where they
    cut the squared interpolation error most for the growth of the grid, until that error is within `tolerance`.
    An axis starts with one knot, so a feature that the model hardly uses costs nothing. Between knots it follows
    the mean response, so two knots are enough for a feature whose effect has the same shape in every row.
    """
    traces = {n: _Trace(scorer, axis, rows) for n, axis in enumerate(candidates) if axis.at_or_below is None}
    sizes = [1 if number in traces else len(axis.knots) for number, axis in enumerate(candidates)]
    while sum(trace.error for trace in traces.values()) > tolerance:
        gains = {
            number: (trace.error - trace.next_error) / np.log1p(1 / sizes[number])
            for number, trace in traces.items()
            if np.prod(sizes, dtype=float) / sizes[number] * (sizes[number] + 1) <= budget
            and trace.next_error < trace.error
        }
        if not gains:
            break
        chosen = max(gains, key=gains.__getitem__)
        traces[chosen].grow()
        sizes[chosen] += 1
    return [traces[number].axis() if number in traces else axis for number, axis in enumerate(candidates)]


class _Trace:
    """The best knots for one axis, for each number of them in turn, by dynamic programming."""

    def __init__(self, scorer: Scorer, axis: Axis, rows: Array) -> None:
        knots, count = axis.knots, len(axis.knots)
        curves = axis.enforce(scorer(rows, [axis.position], knots[:, None]))
        mass = (1 - _EVERYWHERE) * axis.weights(rows[:, axis.position]) + _EVERYWHERE / count
        mass /= len(rows)
        self._candidates, self._mean = axis, np.maximum.accumulate(axis.sign * curves.mean(axis=0))
        flat = (mass[:, None, :] * (curves[:, None, :] - curves[:, :, None]) ** 2).sum(axis=0)
        self._before, self._after = np.tril(flat).sum(axis=1), np.triu(flat).sum(axis=1)
        self._between = np.full((count, count), np.inf)
        for left, right in combinations(range(count), 2):
            span, share = slice(left, right + 1), self._shares(left, right)
            line = curves[:, [left]] * (1 - share) + curves[:, [right]] * share
            self._between[left, right] = (mass[:, span] * (curves[:, span] - line) ** 2).sum()
        self._costs, self._paths = self._before, [[at] for at in range(count)]
        self.grow()

    def _shares(self, left: int, right: int) -> Array:
        """How far from one knot to the next each candidate lies: by the mean response, unless that is flat."""
        marks = self._mean if self._mean[right] > self._mean[left] else self._candidates.knots
        return np.asarray((marks[left : right + 1] - marks[left]) / (marks[right] - marks[left]))

    def axis(self) -> Axis:
        values = self._candidates.knots
        places = [number + self._shares(*ends)[1:] for number, ends in enumerate(pairwise(self.chosen))]
        ruler = values[self.chosen[0] : self.chosen[-1] + 1], np.concatenate([[0.0], *places])
        return replace(self._candidates, knots=values[self.chosen], ruler=ruler)

    def grow(self) -> None:
        totals = self._costs + self._after
        self.error, self.chosen = float(totals.min()), self._paths[int(totals.argmin())]
        extended = self._costs[:, None] + self._between
        self._paths = [[*self._paths[last], at] for at, last in enumerate(extended.argmin(axis=0))]
        self._costs = extended.min(axis=0)
        self.next_error = float((self._costs + self._after).min())
