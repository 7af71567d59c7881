"""Monotone rearrangement on a grid (Chernozhukov, Fernández-Val and Galichon, 2009)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.models.base import Encoded
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder
from mt_bench.schema.states import States

# (rows, the positions of some columns, points that give those columns' values) -> scores of shape (rows, points)
Scorer = Callable[[Array, list[int], Array], Array]

_CELLS_AT_ONCE = 2_000_000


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


@dataclass(frozen=True)
class Grid:
    """`model`, sorted along the `axes` through each row. `fused` takes the fast kernel of our networks."""

    model: Encoded
    axes: tuple[Axis, ...] = ()
    fused: bool = False

    @property
    def states(self) -> tuple[States, ...]:
        return self.model.states

    def predict(self, rows: Array) -> Array:
        if not self.axes:
            return self.unsorted(rows)
        # The grid leaves alone a state that the model has learnt, and a category that its order does not name.
        is_open, rows = np.ones((len(rows), len(self.axes)), bool), rows.copy()
        for opened, axis in zip(is_open.T, self.axes, strict=True):
            values = rows[:, axis.position]
            if axis.at_or_below is not None:
                opened[:] = np.isin(values, axis.knots)
            elif self.states:
                column = self.model.encoder.schema.columns[axis.position]  # type: ignore[union-attr]
                if any(states.position == axis.position for states in self.states):
                    opened[:] = ~column.is_off_scale(values)
                else:
                    values[column.is_off_scale(values)] = column.fill
        return rearranged_scores(self.crossed, self.axes, rows, is_open)

    def unsorted(self, rows: Array) -> Array:
        return _finite(self.model.predict(rows))

    def crossed(self, rows: Array, positions: list[int], points: Array) -> Array:
        """The unsorted scores, (rows, points), when each point in turn replaces the columns at `positions`."""
        encoder = self.model.encoder
        if self.fused and isinstance(encoder, Encoder | NativeEncoder):
            filled = np.zeros((len(points), rows.shape[1]))
            filled[:, positions] = points
            inputs = encoder(rows, float), encoder(filled, float), np.isin(encoder.sources, positions)
            return np.asarray(self.model.function.predict_crossed(*inputs))
        crossed = np.repeat(rows[:, None, :], len(points), axis=1)
        crossed[:, :, positions] = points
        return self.unsorted(crossed.reshape(-1, rows.shape[1])).reshape(len(rows), len(points))


def _finite(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise InputError("The wrapped estimator predicted NaN or infinity, which cannot be put in order.")
    return scores


def rearranged_scores(scorer: Scorer, axes: Sequence[Axis], rows: Array, is_open: Array) -> Array:
    """Score each row by interpolating on the sorted grid through its free features, along the axes open to it."""
    free = rows.copy()
    for axis, opened in zip(axes, is_open.T, strict=True):
        free[opened, axis.position] = 0
    table = pd.DataFrame(np.hstack([free, is_open]))
    grid_of = table.groupby(list(table.columns), sort=False, dropna=False).ngroup().to_numpy()
    order = np.argsort(grid_of, stable=True)
    starts = np.searchsorted(grid_of[order], np.arange(grid_of.max() + 2))
    size = int(np.prod([len(axis.knots) for axis in axes]))
    step, scores = max(_CELLS_AT_ONCE // (size * rows.shape[1]), 1), np.empty(len(rows))
    for first in range(0, len(starts) - 1, step):
        bounds = starts[first : first + step + 1]
        grids = _sorted_grids(scorer, axes, free[order[bounds[:-1]]], is_open[order[bounds[:-1]]])
        sharing = order[bounds[0] : bounds[-1]]
        for part in np.array_split(sharing, len(sharing) * size // _CELLS_AT_ONCE + 1):
            values = grids[grid_of[part] - first]
            for axis in reversed(axes):
                values = np.einsum("n...k,nk->n...", values, axis.weights(np.nan_to_num(rows[part, axis.position])))
            scores[part] = values
    return scores[:, None]


def _sorted_grids(scorer: Scorer, axes: Sequence[Axis], free: Array, is_open: Array) -> Array:
    mesh = np.meshgrid(*(axis.knots for axis in axes), indexing="ij")
    points, positions = np.stack(mesh, axis=-1).reshape(-1, len(axes)), np.array([axis.position for axis in axes])
    values = np.empty((len(free), len(points)))
    for varied in np.unique(is_open, axis=0):
        alike = (is_open == varied).all(axis=1)
        values[alike] = scorer(free[alike], positions[varied].tolist(), points[:, varied])
    values = values.reshape(len(free), *mesh[0].shape)
    for number, axis in enumerate(axes, start=1):
        values = np.moveaxis(axis.enforce(np.moveaxis(values, number, -1)), -1, number)
    return values
