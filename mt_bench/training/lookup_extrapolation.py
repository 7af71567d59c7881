"""How a lookup network's curves run on beyond the training rows.

Training leaves a curve there with only its straight part, since the rank and the ramps end with the data. One that was
growing steeper would flatten at once. Where a constraint gives the direction, it keeps its latest slope instead.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lookup import Cells, LookupNetwork


class _End(NamedTuple):
    """One end of a curve, as three lines of the table. The slope from `inner` to `last` goes on to `outer`."""

    outer: int  # the knot beyond the data
    last: int  # the knot at the most extreme training row
    inner: int


@dataclass(frozen=True)
class Extrapolation:
    """It changes no prediction for inputs within the training range, and keeps every curve's direction."""

    knots: Array
    ends: list[_End]

    @classmethod
    def of(cls, cells: Cells, inputs: Array, signs: Array) -> "Extrapolation":
        """For the inputs that have a sign."""
        ends = []
        for position in np.flatnonzero(signs):
            lines = cells.starts[position] + np.arange(cells.n_knots[position])
            values = inputs[:, position]
            ends += _upper_end(lines, cells.knots[lines], values)
            ends += _upper_end(lines[::-1], -cells.knots[lines[::-1]], -values)  # the lower one, in a mirror
        return cls(cells.knots, ends)

    def applied_to(self, network: LookupNetwork) -> LookupNetwork:
        table = network.weights[0].copy()
        outer, last, inner = np.array(self.ends, int).reshape(-1, 3).T
        shares = (self.knots[outer] - self.knots[last]) / (self.knots[last] - self.knots[inner])
        table[outer] = table[last] + shares[:, None] * (table[last] - table[inner])
        return replace(network, weights=[table, *network.weights[1:]])


def _upper_end(lines: Array, knots: Array, values: Array) -> list[_End]:
    """Empty unless the curve's last piece lies beyond all `values`. Outliers, for example, leave it no such piece."""
    if len(knots) < 3 or (values > knots[-2]).any():
        return []
    # The slope is taken over at least as long a stretch as it is used for, so that its noise is not magnified.
    reach = knots[-1] - knots[-2]
    far_enough = np.flatnonzero(knots[:-2] <= knots[-2] - reach)
    return [_End(lines[-1], lines[-2], lines[far_enough[-1]])] if len(far_enough) else []
