"""The least change of the rows' outputs that brings the gaps of a population constraint inside a bound.

A constraint may have thousands of groups, but only a few ways of moving them change its gaps. Such a *move* shifts
each group by the contrast, transposed, times multipliers, over the group's share of the rows. That is the gradient of
the gaps, so no other change closes them at less squared error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Totals

_RANK_TOLERANCE = 1e-9
_MOST_CUTS = 200


@dataclass(frozen=True)
class GapSpace:
    """Coordinates for moves, in which a move's length is the root mean square of what it does to the rows.

    A move has the shape (coordinates, outputs). Times it, `to_shifts` gives how far each group's mean goes down, and
    `to_gaps` how far each gap does.
    """

    totals: Totals
    to_shifts: Array
    to_gaps: Array

    @classmethod
    def of(cls, totals: Totals) -> "GapSpace":
        root_shares = np.sqrt(totals.sizes / totals.sizes.sum())
        left, lengths, right = np.linalg.svd(totals.contrast / root_shares, full_matrices=False)
        counts = lengths > _RANK_TOLERANCE * lengths.max()
        return cls(totals, (right[counts] / root_shares).T, left[:, counts] * lengths[counts])

    @property
    def n_coordinates(self) -> int:
        return int(self.to_gaps.shape[1])

    @property
    def frees_each_group(self) -> bool:
        """Whether the constraint sums a gap for each group, as DIDI does."""
        n_gaps, n_groups = self.totals.contrast.shape
        return self.totals.summed and n_gaps == n_groups

    def closing(self, gaps: Array) -> Array:
        """The move that takes `gaps` to 0."""
        return np.asarray((self.to_gaps / (self.to_gaps**2).sum(axis=0)).T @ gaps)

    def move_inside(self, gaps: Array, bound: float) -> Array:
        """The shortest move that takes `gaps` inside `bound` or, under DIDI, one that shrinks them all alike."""
        if self.frees_each_group:  # the shortest move would put the whole change on the smallest groups
            share_to_keep = bound / max(np.abs(gaps).sum(), 1e-12)
            return self.closing(gaps) * max(1 - share_to_keep, 0)
        return np.asarray(self.to_gaps.T @ self.multipliers(gaps, bound))

    def multipliers(self, gaps: Array, bound: float) -> Array:
        """One for each of the `gaps`, for the shortest move that takes them inside `bound`.

        The bound stands for many linear limits, such as one for each pattern of signs in a sum of sizes. The most
        broken one is added as a *cut*, until none is broken.
        """
        multipliers = np.zeros_like(gaps)
        tolerance = 1e-6 * np.abs(gaps).max()
        cuts = []
        for _ in range(_MOST_CUTS):
            left = gaps - self.to_gaps @ (self.to_gaps.T @ multipliers)
            cut = most_broken_limit(self.totals, left)
            if (cut * left).sum() <= bound + tolerance:
                break
            cuts.append(cut)
            slopes = np.array([(self.to_gaps.T @ cut).ravel() for cut in cuts])
            excesses = np.array([(cut * gaps).sum() - bound for cut in cuts])
            multipliers = np.tensordot(_prices(slopes, excesses), np.array(cuts), axes=1)
        return multipliers


def most_broken_limit(totals: Totals, gaps: Array) -> Array:
    """The weights under which the sum of these `gaps` is the value that the bound limits."""
    if totals.summed:
        return np.asarray(np.sign(gaps))
    weights = np.zeros_like(gaps)
    weights.flat[gaps.argmax()] = 1.0
    return weights


def _prices(slopes: Array, excesses: Array) -> Array:
    """The multipliers of the shortest x with `slopes @ x >= excesses` (Lawson and Hanson's least distance problem)."""
    system = np.vstack([slopes.T, excesses])
    weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(excesses))
    return np.asarray(weights / max(1 - excesses @ weights, 1e-12))
