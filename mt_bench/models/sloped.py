"""Any model, with its slope along one column kept within limits."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model, states_of
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Column
from mt_bench.schema.states import States

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class SlopeLimited:
    """For each row, `model` is read at the `knots`, and a curve within the limits is laid through those values.

    A walk starts at one knot and follows the values outwards as closely as the limits allow. The curve is the mean of
    the walks from all knots, by their `shares`, and is straight between knots. Each step rises with the values, and
    moves with a constant that is added to all of them. So the directions and slopes along other columns are kept.

    The limits are on the scores or, with a `link`, on its outputs. A gap or a code in the column is left as it is.
    """

    model: Model
    position: int
    column: Column
    knots: Array
    shares: Array
    low: float
    high: float
    link: Objective | None = None

    @property
    def states(self) -> tuple[States, ...]:
        return states_of(self.model)

    def predict(self, rows: Array) -> Array:
        step = max(_CELLS_AT_ONCE // (len(self.knots) * max(rows.shape[1], len(self.knots))), 1)
        return np.concatenate([self._part(rows[at : at + step]) for at in range(0, max(len(rows), 1), step)])

    def _part(self, rows: Array) -> Array:
        is_off = self.column.is_off_scale(rows[:, self.position])
        probes = np.repeat(rows[~is_off, None], len(self.knots), axis=1)
        probes[:, :, self.position] = self.knots
        answers = self.model.predict(np.concatenate([rows[is_off], probes.reshape(-1, rows.shape[1])]))
        scores, values = np.empty((len(rows), answers.shape[1])), answers[is_off.sum() :]
        scores[is_off] = answers[: is_off.sum()]
        values = self.link.outputs(values) if self.link else values
        curves = self._curves(values.reshape(len(probes), len(self.knots), answers.shape[1]))
        read = self._read(curves, rows[~is_off, self.position])
        scores[~is_off] = self.link.scores(read) if self.link else read
        return scores

    def _curves(self, values: Array) -> Array:
        """`values` and the result are (rows, knots, outputs)."""
        widths, curves = np.diff(self.knots), values * self.shares[:, None]
        upwards, downwards = values.copy(), values.copy()  # where the walk from each knot has got to
        for at in range(1, len(self.knots)):
            walks, width = upwards[:, :at], widths[at - 1]
            walks[:] = np.clip(values[:, at, None], walks + self.low * width, walks + self.high * width)
            curves[:, at] += (walks * self.shares[:at, None]).sum(axis=1)
            walks, width = downwards[:, -at:], widths[-at]
            walks[:] = np.clip(values[:, -at - 1, None], walks - self.high * width, walks - self.low * width)
            curves[:, -at - 1] += (walks * self.shares[-at:, None]).sum(axis=1)
        return curves

    def _read(self, curves: Array, places: Array) -> Array:
        """Beyond the knots, a curve is as flat as the limits allow."""
        inside, each = places.clip(self.knots[0], self.knots[-1]), np.arange(len(places))
        left = np.searchsorted(self.knots, inside, "right").clip(1, len(self.knots) - 1) - 1
        share = ((inside - self.knots[left]) / np.diff(self.knots)[left])[:, None]
        beyond = (places - inside)[:, None] * np.clip(0, self.low, self.high)
        return np.asarray(curves[each, left] + share * (curves[each, left + 1] - curves[each, left]) + beyond)
