"""The weighted mean of some fits that has the least loss inside the bounds of population constraints.

A linear programme proposes weights, as if a mix had the mean of its parts' gaps and losses. That is not quite so,
least of all for predicted classes. So each proposal is measured, and the next allows for how far its gaps were off.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Totals
from mt_bench.training.gap_space import most_broken_limit

_MOST_PROPOSALS = 30
_SHARES_ON_THE_WAY = np.linspace(0, 1, 41)[1:-1]
_MOST_CUTS = 50
_LEAST_MARGIN = 0.002  # of a bound. It grows after each proposal that misses
_MOST_MARGIN = 0.15
_PRICE_OF_A_MISS = 1e3  # in losses, for a miss as large as the largest gap
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Mix:
    """A weight for each fit, and what was measured of their weighted mean."""

    weights: Array
    gaps: list[Array]  # for each constraint
    excess: float  # over the bound that it misses most
    loss: float

    @property
    def is_inside(self) -> bool:
        return self.excess <= _ROUNDING

    @property
    def rank(self) -> tuple[float, float]:
        """The lowest is the best: inside the bounds or else nearest to them, and then of least loss."""
        return 0.0 if self.is_inside else self.excess, self.loss


Measure = Callable[[Array], Mix]  # it takes a weight for each fit


def best_mix(measure: Measure, n_fits: int, all_totals: Sequence[Totals]) -> Mix:
    """The best that is found, which is outside the bounds only if all that were measured are."""
    fits = [measure(weights) for weights in np.eye(n_fits)]
    mixes = fits + _proposed_mixes(measure, fits, all_totals)
    best = _best(mixes)
    cheaper = [mix for mix in mixes if mix.loss < best.loss]
    return _first_inside(measure, _best(cheaper), best) if best.is_inside and cheaper else best


def _best(mixes: list[Mix]) -> Mix:
    return min(mixes, key=lambda mix: mix.rank)


def _proposed_mixes(measure: Measure, fits: list[Mix], all_totals: Sequence[Totals]) -> list[Mix]:
    losses = np.array([fit.loss for fit in fits])
    all_gaps = [np.array(gaps) for gaps in zip(*(fit.gaps for fit in fits), strict=True)]
    margin = _LEAST_MARGIN
    mixes: list[Mix] = []
    for number in range(_MOST_PROPOSALS):
        weights = _proposal(losses, all_gaps, all_totals, aim=1 - margin)
        if mixes and np.allclose(weights, mixes[-1].weights, atol=1e-6):
            break
        mix = measure(weights)
        mixes.append(mix)
        rate = (number + 1) ** -0.5  # ever smaller corrections, as the gaps of whole classes jump about
        for gaps, measured in zip(all_gaps, mix.gaps, strict=True):
            gaps += rate * (measured - np.tensordot(weights, gaps, axes=1))
        margin = max(margin / 2, _LEAST_MARGIN) if mix.is_inside else min(1.5 * margin, _MOST_MARGIN)
    return mixes


def _first_inside(measure: Measure, outside: Mix, inside: Mix) -> Mix:
    """On the way from one to the other. Whole classes flip in crowds, which proposals cannot foresee."""
    for share in _SHARES_ON_THE_WAY:
        mix = measure((1 - share) * outside.weights + share * inside.weights)
        if mix.is_inside:
            return _best([mix, inside])
    return inside


def _proposal(losses: Array, all_gaps: list[Array], all_totals: Sequence[Totals], aim: float) -> Array:
    """The fits' shares whose mean loss is least, while their mean gaps are inside `aim` times the bounds.

    The last variable is by how much they are not. The bounds enter as cuts, as in `GapSpace.multipliers`.
    """
    costs = np.append(losses / (np.abs(losses).min() or 1.0), _PRICE_OF_A_MISS)
    sum_of_shares = np.append(np.ones(len(losses)), 0.0)
    shares = np.eye(len(losses))[losses.argmin()]
    miss = 0.0
    cuts: list[Array] = []
    for _ in range(_MOST_CUTS):
        n_cuts = len(cuts)
        for totals, gaps in zip(all_totals, all_gaps, strict=True):
            limit = most_broken_limit(totals, np.tensordot(shares, gaps, axes=1))
            excesses = ((limit * gaps).sum(axis=(1, 2)) - aim * totals.bound) / (np.abs(gaps).max() or 1.0)
            if shares @ excesses > miss + 1e-7:
                cuts.append(np.append(excesses, -1.0))
        if len(cuts) == n_cuts:
            break
        solution = linprog(costs, A_ub=cuts, b_ub=np.zeros(len(cuts)), A_eq=[sum_of_shares], b_eq=[1.0]).x
        shares = solution[:-1].clip(min=0.0)
        miss = solution[-1]
    return np.asarray(shares / shares.sum())
