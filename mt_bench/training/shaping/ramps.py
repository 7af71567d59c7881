"""The ramps that may be worth having along one column, or along a sum of columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Bounds
from mt_bench.models.basis import ColumnSum, Ramp

# A hinge runs on beyond the data by this share of its width, before its steeper tail begins.
_MARGIN = 0.25
# A fence leaves out a share at both ends. An outlier lies beyond the rest by so many times their range.
_FENCES = ((0.01, 3.0), (0.05, 8.0))


@dataclass(frozen=True)
class RampMaker:
    """`values` are the training rows' places on the axis, sorted. `cuts` are places at which a constraint changes."""

    axis: ColumnSum
    values: Array
    cuts: tuple[float, ...] = ()

    def stretches(self) -> Iterator[Ramp]:
        """One rising ramp between each two cuts. The outer ones reach well beyond the data."""
        low, high = self.values[[0, -1]]
        width = (high - low) or 1.0
        inner_cuts = [cut for cut in sorted(self.cuts) if low - width < cut < high + width]
        for start, stop in pairwise(np.unique([low - width, *inner_cuts, high + width]).tolist()):
            yield Ramp(self.axis, start, stop)

    def steps(self, n_pieces: int) -> Iterator[Ramp]:
        """Ramps up and down between neighbouring knots, between every second knot, every fourth, and so on."""
        knots = self._knots(n_pieces)
        spans: dict[tuple[float, float], None] = {}
        for level in range(math.ceil(math.log2(max(len(knots) - 1, 1))) + 1):
            ends = dict.fromkeys([*knots[:: 2**level], knots[-1]])
            spans |= dict.fromkeys(pairwise(ends))
        for start, stop in spans:
            yield Ramp(self.axis, start, stop)
            yield Ramp(self.axis, stop, start)

    def hinges(self, n_pieces: int, sign: int, domain: Bounds) -> Iterator[Ramp]:
        """Ramps that have one bend within `domain`, which is convex if `sign` is 1 and concave if it is -1."""
        low, high = domain
        knots = [knot for knot in self._knots(n_pieces) if low <= knot <= high]
        for from_end, limit in ((knots, low), (knots[::-1], high)):
            for knot in from_end[1:]:
                start = from_end[0] - _MARGIN * (knot - from_end[0])
                reaches_limit = abs(start - knot) >= abs(limit - knot)
                concave = Ramp(self.axis, limit, knot) if reaches_limit else Ramp(self.axis, start, knot, tail=-1)
                yield concave if sign < 0 else concave.mirrored()

    def _knots(self, n_pieces: int) -> list[float]:
        """Most are quantiles. A few are evenly spaced, for the long end of a skewed column."""
        values = without_outliers(self.values)
        knots = np.unique(values)
        if len(knots) > n_pieces + 1:
            quantiles = np.quantile(values, np.linspace(0, 1, n_pieces + 1), method="nearest")
            evenly = np.linspace(knots[0], knots[-1], n_pieces // 4 + 2)
            knots = np.union1d(quantiles, knots[np.searchsorted(knots, evenly).clip(max=len(knots) - 1)])
        inner_cuts: Sequence[float] = [cut for cut in self.cuts if knots[0] < cut < knots[-1]]
        return list(np.union1d(knots, inner_cuts).tolist())


def without_outliers(ascending: Array) -> Array:
    is_kept = np.ones(len(ascending), bool)
    for share, times in _FENCES:
        low, high = np.quantile(ascending, [share, 1 - share], method="nearest")
        if high > low:
            is_kept &= (ascending >= low - times * (high - low)) & (ascending <= high + times * (high - low))
    return np.asarray(ascending[is_kept])
