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
    # An ordered column keeps all its categories, so only the numbers are searched.
    searches = {
        number: _KnotSearch(scorer, axis, rows) for number, axis in enumerate(candidates) if axis.at_or_below is None
    }
    sizes = [1 if number in searches else len(axis.knots) for number, axis in enumerate(candidates)]
    while sum(search.error for search in searches.values()) > tolerance:
        gains = {}
        for number, search in searches.items():
            grown_size = np.prod(sizes, dtype=float) / sizes[number] * (sizes[number] + 1)
            if grown_size <= budget and search.next_error < search.error:
                gains[number] = (search.error - search.next_error) / np.log1p(1 / sizes[number])
        if not gains:
            break
        best = max(gains, key=lambda number: gains[number])
        searches[best].add_knot()
        sizes[best] += 1
    return [searches[number].axis() if number in searches else axis for number, axis in enumerate(candidates)]


class _KnotSearch:
    """The best knots for one axis, for each number of them in turn, by dynamic programming.

    `error` is that of the knots that are chosen now, and `next_error` that of the best choice with one more.
    """

    def __init__(self, scorer: Scorer, axis: Axis, rows: Array) -> None:
        self._candidates = axis
        n_candidates = len(axis.knots)
        responses = axis.enforce(scorer(rows, [axis.position], axis.knots[:, None]))  # (rows, candidates)
        self._mean_response = np.maximum.accumulate(axis.sign * responses.mean(axis=0))
        weights = (1 - _EVERYWHERE) * axis.weights(rows[:, axis.position]) + _EVERYWHERE / n_candidates
        weights /= len(rows)

        # Beyond the outer knots the answer is flat. Entry (i, j) is the error at j of answering as at i.
        flat_errors = (weights[:, None, :] * (responses[:, None, :] - responses[:, :, None]) ** 2).sum(axis=0)
        self._error_after = np.triu(flat_errors).sum(axis=1)
        self._error_between = np.full((n_candidates, n_candidates), np.inf)
        for left, right in combinations(range(n_candidates), 2):
            span = slice(left, right + 1)
            shares = self._shares(left, right)
            interpolated = responses[:, [left]] * (1 - shares) + responses[:, [right]] * shares
            self._error_between[left, right] = (weights[:, span] * (responses[:, span] - interpolated) ** 2).sum()

        # For each candidate, the best knots that end there, and their error up to it.
        self._paths = [[candidate] for candidate in range(n_candidates)]
        self._path_errors = np.tril(flat_errors).sum(axis=1)
        self.add_knot()

    def _shares(self, left: int, right: int) -> Array:
        """How far from one knot to the next each candidate lies: by the mean response, unless that is flat."""
        rises = self._mean_response[right] > self._mean_response[left]
        marks = self._mean_response if rises else self._candidates.knots
        return np.asarray((marks[left : right + 1] - marks[left]) / (marks[right] - marks[left]))

    def add_knot(self) -> None:
        total_errors = self._path_errors + self._error_after
        self.error = float(total_errors.min())
        self._chosen = self._paths[int(total_errors.argmin())]

        extended_errors = self._path_errors[:, None] + self._error_between
        previous_knots = extended_errors.argmin(axis=0)
        self._paths = [[*self._paths[previous], candidate] for candidate, previous in enumerate(previous_knots)]
        self._path_errors = extended_errors.min(axis=0)
        self.next_error = float((self._path_errors + self._error_after).min())

    def axis(self) -> Axis:
        """With the chosen knots, and a ruler that gives each candidate's place between them."""
        values = self._candidates.knots
        places = [np.zeros(1)]
        for number, (left, right) in enumerate(pairwise(self._chosen)):
            places.append(number + self._shares(left, right)[1:])
        covered = values[self._chosen[0] : self._chosen[-1] + 1]
        return replace(self._candidates, knots=values[self._chosen], ruler=(covered, np.concatenate(places)))
