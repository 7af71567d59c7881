"""Monotone rearrangement on a grid (Chernozhukov, Fernández-Val and Galichon, 2009)."""

import math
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
            is_named[~is_named.any(axis=1), 0] = True  # any other category's grid is flat, so one knot will do
            return np.asarray(is_named, float)
        knot_numbers = np.arange(len(self.knots))
        ruler_values, ruler_places = self.ruler or (self.knots, knot_numbers)
        places = np.interp(values, ruler_values, ruler_places)
        return np.asarray(np.maximum(1 - np.abs(places[:, None] - knot_numbers), 0))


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
        # The grid leaves alone a gap or a code that the model has learnt, and a category that its order does not name.
        rows = rows.copy()
        is_on_axis = np.ones((len(rows), len(self.axes)), bool)
        for number, axis in enumerate(self.axes):
            values = rows[:, axis.position]
            if axis.at_or_below is not None:
                is_on_axis[:, number] = np.isin(values, axis.knots)
            elif self.states:
                column = self.model.encoder.schema.columns[axis.position]  # type: ignore[union-attr]
                is_off_scale = column.is_off_scale(values)
                if any(states.position == axis.position for states in self.states):
                    is_on_axis[:, number] = ~is_off_scale
                else:
                    rows[is_off_scale, axis.position] = column.fill
        return _rearranged_scores(self.crossed, self.axes, rows, is_on_axis)

    def unsorted(self, rows: Array) -> Array:
        """The scores of `model` itself."""
        scores = self.model.predict(rows)
        if not np.isfinite(scores).all():
            raise InputError("The wrapped estimator predicted NaN or infinity, which cannot be put in order.")
        return scores

    def crossed(self, rows: Array, positions: list[int], points: Array) -> Array:
        """The unsorted scores, (rows, points), when each point in turn replaces the columns at `positions`."""
        encoder = self.model.encoder
        if self.fused and isinstance(encoder, Encoder | NativeEncoder):
            point_rows = np.zeros((len(points), rows.shape[1]))
            point_rows[:, positions] = points
            varied = np.isin(encoder.sources, positions)
            function = self.model.function
            return np.asarray(function.predict_crossed(encoder(rows, float), encoder(point_rows, float), varied))
        crossed = np.repeat(rows[:, None, :], len(points), axis=1)
        crossed[:, :, positions] = points
        return self.unsorted(crossed.reshape(-1, rows.shape[1])).reshape(len(rows), len(points))


def _rearranged_scores(scorer: Scorer, axes: Sequence[Axis], rows: Array, is_on_axis: Array) -> Array:
    """Interpolate each row on the sorted grid through its other columns. Rows that agree in those share a grid.

    `is_on_axis` (rows, axes) says along which axes a row's grid varies.
    """
    anchors = rows.copy()
    for axis, is_varied in zip(axes, is_on_axis.T, strict=True):
        anchors[is_varied, axis.position] = 0
    keys = pd.DataFrame(np.hstack([anchors, is_on_axis]))
    grid_of_row = keys.groupby(list(keys.columns), sort=False, dropna=False).ngroup().to_numpy()
    n_grids = grid_of_row.max() + 1
    rows_by_grid = np.argsort(grid_of_row, stable=True)
    grid_starts = np.searchsorted(grid_of_row[rows_by_grid], np.arange(n_grids + 1))

    n_points = math.prod(len(axis.knots) for axis in axes)
    grids_at_once = max(_CELLS_AT_ONCE // (n_points * rows.shape[1]), 1)
    scores = np.empty(len(rows))
    for first_grid in range(0, n_grids, grids_at_once):
        starts = grid_starts[first_grid : first_grid + grids_at_once + 1]
        one_row_each = rows_by_grid[starts[:-1]]
        grids = _sorted_grids(scorer, axes, anchors[one_row_each], is_on_axis[one_row_each])
        their_rows = rows_by_grid[starts[0] : starts[-1]]
        for batch in np.array_split(their_rows, len(their_rows) * n_points // _CELLS_AT_ONCE + 1):
            values = grids[grid_of_row[batch] - first_grid]
            for axis in reversed(axes):
                weights = axis.weights(np.nan_to_num(rows[batch, axis.position]))
                values = np.einsum("n...k,nk->n...", values, weights)
            scores[batch] = values
    return scores[:, None]


def _sorted_grids(scorer: Scorer, axes: Sequence[Axis], anchors: Array, is_on_axis: Array) -> Array:
    """The scores on the grid through each anchor, in order along every axis: (anchors, knots, knots, ...)."""
    mesh = np.meshgrid(*(axis.knots for axis in axes), indexing="ij")
    points = np.stack(mesh, axis=-1).reshape(-1, len(axes))
    positions = np.array([axis.position for axis in axes])
    values = np.empty((len(anchors), len(points)))
    for varied in np.unique(is_on_axis, axis=0):
        is_alike = (is_on_axis == varied).all(axis=1)
        values[is_alike] = scorer(anchors[is_alike], positions[varied].tolist(), points[:, varied])
    values = values.reshape(len(anchors), *mesh[0].shape)
    for dimension, axis in enumerate(axes, start=1):
        in_order = axis.enforce(np.moveaxis(values, dimension, -1))
        values = np.moveaxis(in_order, -1, dimension)
    return values
