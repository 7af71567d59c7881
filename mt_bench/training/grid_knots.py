"""Choosing the knots of a grid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.grid import Axis, Scorer

_EVERYWHERE = 0.1  # errors count mostly where the data are, and by this share everywhere in the bounds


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
