"""Monotone rearrangement on a grid (Chernozhukov, Fernández-Val and Galichon, 2009)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench.arrays import Array

Scorer = Callable[[Array], Array]  # rows -> (n, 1) scores

_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Axis:
    """A constrained column: a number's sorted knots and its direction, or category codes and their order.

    `at_or_below[i, j]` says that `knots[i]` is at or below `knots[j]`. Other categories are left as they are.
    """

    position: int
    knots: Array
    sign: int = 1
    at_or_below: Array | None = None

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
        return np.column_stack([np.interp(values, self.knots, unit) for unit in np.eye(len(self.knots))])


def rearranged_scores(scorer: Scorer, axes: Sequence[Axis], rows: Array) -> Array:
    """Score each row by interpolating on the sorted grid through its free features."""
    if not axes:
        return scorer(rows)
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
    points = np.repeat(free[:, None, :], mesh[0].size, axis=1)
    for axis, knots in zip(axes, mesh, strict=True):
        held = free[:, axis.position, None]
        points[:, :, axis.position] = np.where(np.isnan(held), knots.ravel(), held)
    values = scorer(points.reshape(-1, free.shape[1])).reshape(len(free), *mesh[0].shape)
    for number, axis in enumerate(axes, start=1):
        values = np.moveaxis(axis.enforce(np.moveaxis(values, number, -1)), -1, number)
    return values


def place_knots(scorer: Scorer, candidates: Sequence[Axis], rows: Array, budget: int, tolerance: float) -> list[Axis]:
    """Choose from each axis's candidate knots, so that the grid has at most `budget` points.

    The model's response along each axis is traced through `rows`. Knots are then added one at a time, where they
    cut the squared interpolation error most for the growth of the grid, until that error is within `tolerance`.
    An axis starts with one knot, so a feature that the model hardly uses costs nothing.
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
    return [
        Axis(axis.position, axis.knots[traces[number].chosen], axis.sign) if number in traces else axis
        for number, axis in enumerate(candidates)
    ]


class _Trace:
    """The best knots for one axis, for each number of them in turn, by dynamic programming."""

    def __init__(self, scorer: Scorer, axis: Axis, rows: Array) -> None:
        knots, count = axis.knots, len(axis.knots)
        points = np.repeat(rows, count, axis=0)
        points[:, axis.position] = np.tile(knots, len(rows))
        curves = axis.enforce(scorer(points).reshape(len(rows), count))
        # Errors count mostly where the data are, and a little everywhere in the bounds.
        mass = 0.9 * axis.weights(rows[:, axis.position]) + 0.1 / count
        mass /= len(rows)
        flat = (mass[:, None, :] * (curves[:, None, :] - curves[:, :, None]) ** 2).sum(axis=0)
        self._before, self._after = np.tril(flat).sum(axis=1), np.triu(flat).sum(axis=1)
        self._between = np.full((count, count), np.inf)
        for left, right in zip(*np.triu_indices(count, k=1), strict=True):
            span = slice(left, right + 1)
            share = (knots[span] - knots[left]) / (knots[right] - knots[left])
            line = curves[:, [left]] * (1 - share) + curves[:, [right]] * share
            self._between[left, right] = (mass[:, span] * (curves[:, span] - line) ** 2).sum()
        self._costs, self._paths = self._before, [[at] for at in range(count)]
        self.grow()

    def grow(self) -> None:
        totals = self._costs + self._after
        self.error, self.chosen = float(totals.min()), self._paths[int(totals.argmin())]
        extended = self._costs[:, None] + self._between
        self._paths = [[*self._paths[last], at] for at, last in enumerate(extended.argmin(axis=0))]
        self._costs = extended.min(axis=0)
        self.next_error = float((self._costs + self._after).min())
