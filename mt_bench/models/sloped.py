"""Any model, with its slope along one column kept within limits."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model, states_of
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Column
from mt_bench.schema.states import States

_CELLS_AT_ONCE = 4_000_000


def pieces_in(knots: Array, start: float, stop: float) -> Array:
    """For each piece that the knots cut a column into, whether some of it lies between `start` and `stop`."""
    starts = np.append(-np.inf, knots)
    stops = np.append(knots, np.inf)
    return np.asarray((starts < stop) & (stops > start))


@dataclass(frozen=True)
class SlopeLimited:
    """For each row, `model` is read at the `knots`, and a curve within the limits is laid through those values.

    A walk starts at one knot and follows the values outwards as closely as the limits allow. The curve is the mean of
    the walks from all knots, by their `shares`, and is straight between knots. Each step rises with the values, and
    moves with a constant that is added to all of them. So the directions and slopes along other columns are kept.

    The knots cut the column into pieces, of which the first and the last have no end. `low` and `high` are each one
    limit for all pieces, or an array with a limit for each.

    The limits are on the scores or, with a `link`, on its outputs. A gap or a code in the column is left as it is.
    """

    model: Model
    position: int
    column: Column
    knots: Array
    shares: Array
    low: float | Array
    high: float | Array
    link: Objective | None = None

    @property
    def states(self) -> tuple[States, ...]:
        return states_of(self.model)

    @property
    def piece_limits(self) -> tuple[Array, Array]:
        """The least and the greatest slope of each piece. Piece n ends at knot n."""
        n_pieces = len(self.knots) + 1
        return np.broadcast_to(self.low, n_pieces), np.broadcast_to(self.high, n_pieces)

    @property
    def outer_slopes(self) -> Array:
        """Before the first knot and after the last, a curve is as flat as the limits allow."""
        lows, highs = self.piece_limits
        return np.asarray(np.clip(0.0, lows, highs)[[0, -1]])

    @property
    def read_at(self) -> Array:
        """Where `model` is read for each knot. The end of a user's range may be a code, or lie between two levels."""
        column = self.column
        if column.kind == "ordinal":
            return np.asarray(self.knots.round().clip(0, len(column.categories) - 1))
        if not column.special:
            return self.knots
        valid = self.knots.clip(column.special.low, column.special.high)
        return np.where(column.is_off_scale(valid), np.nextafter(valid, column.fill), valid)

    def predict(self, rows: Array) -> Array:
        cells_per_row = len(self.knots) * max(rows.shape[1], len(self.knots))
        batch_size = max(_CELLS_AT_ONCE // cells_per_row, 1)
        starts = range(0, max(len(rows), 1), batch_size)
        return np.concatenate([self._predict_batch(rows[start : start + batch_size]) for start in starts])

    def _predict_batch(self, rows: Array) -> Array:
        is_off_scale = self.column.is_off_scale(rows[:, self.position])
        probes = np.repeat(rows[~is_off_scale, None], len(self.knots), axis=1)
        probes[:, :, self.position] = self.read_at
        # One call to the model serves both the rows that are left as they are and the others' knots.
        model_scores = self.model.predict(np.concatenate([rows[is_off_scale], probes.reshape(-1, rows.shape[1])]))
        n_off_scale = is_off_scale.sum()
        n_outputs = model_scores.shape[1]

        at_knots = model_scores[n_off_scale:]
        if self.link:
            at_knots = self.link.outputs(at_knots)
        curves = self._limited_curves(at_knots.reshape(len(probes), len(self.knots), n_outputs))
        limited = self._interpolate(curves, rows[~is_off_scale, self.position])

        scores = np.empty((len(rows), n_outputs))
        scores[is_off_scale] = model_scores[:n_off_scale]
        scores[~is_off_scale] = self.link.scores(limited) if self.link else limited
        return scores

    def _limited_curves(self, values: Array) -> Array:
        """`values` and the result are (rows, knots, outputs)."""
        least_rises, most_rises = (limits[1:-1] * np.diff(self.knots) for limits in self.piece_limits)
        curves = values * self.shares[:, None]
        # Where the walk from each knot has got to, in each direction.
        upwards = values.copy()
        downwards = values.copy()
        for step in range(1, len(self.knots)):
            walks = upwards[:, :step]
            walks[:] = np.clip(values[:, step, None], walks + least_rises[step - 1], walks + most_rises[step - 1])
            curves[:, step] += (walks * self.shares[:step, None]).sum(axis=1)

            walks = downwards[:, -step:]
            walks[:] = np.clip(values[:, -step - 1, None], walks - most_rises[-step], walks - least_rises[-step])
            curves[:, -step - 1] += (walks * self.shares[-step:, None]).sum(axis=1)
        return curves

    def _interpolate(self, curves: Array, values: Array) -> Array:
        """Each row's curve at its value."""
        inside = values.clip(self.knots[0], self.knots[-1])
        left = np.searchsorted(self.knots, inside, "right").clip(1, len(self.knots) - 1) - 1
        fractions = ((inside - self.knots[left]) / np.diff(self.knots)[left])[:, None]
        rows = np.arange(len(values))
        at_left, at_right = curves[rows, left], curves[rows, left + 1]
        outer_slopes = np.where(values < inside, *self.outer_slopes)
        beyond = ((values - inside) * outer_slopes)[:, None]
        return np.asarray(at_left + fractions * (at_right - at_left) + beyond)
