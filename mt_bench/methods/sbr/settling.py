"""The multipliers that bring a trained network inside its population bounds.

Those learnt from mini-batches circle their optimum, and whole classes flip in crowds, so that hardly any epoch ends
inside a bound. These are an augmented Lagrangian's, and are set from the gaps of all rows.
"""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Totals

BATCHES = 8  # between two settings of the multipliers
_FIRST_RATE, _FIRST_STRENGTH, _TIGHTENING = 0.2, 3.0, 1.02
_DUAL_STEP, _MEMORY = 0.05, 0.9
_MARGIN = 0.02  # on the scale of the targets
_AIM = 0.95  # of the bound: aiming at the bound itself would only ever approach it


def rate_factor(round_number: int) -> float:
    return _FIRST_RATE / _TIGHTENING**round_number


def _aim_under(totals: Totals, gaps: Array) -> float:
    """Where to steer gaps that must each stay under the bound."""
    are_class_shares = len(totals.sizes) == 1 and gaps.size > 1 and np.isclose(gaps.sum(), 1)
    if are_class_shares:
        return (totals.bound + 1 / gaps.size) / 2  # halfway from an even share to the bound
    return totals.bound - _MARGIN


@dataclass
class Dual:
    totals: Totals
    estimate: Array

    def multipliers(self, outputs: Array, round_number: int) -> Array:
        """Update the estimate from the counted `outputs`, and add a pull that grows with the rounds."""
        totals, strength = self.totals, _FIRST_STRENGTH * _TIGHTENING**round_number
        gaps = totals.gaps(outputs)
        if totals.summed:
            pull = strength * gaps / 2 * max(1 - _AIM * totals.bound / max(totals.value(outputs), 1e-12), 0)
            self.estimate = _MEMORY * self.estimate + _DUAL_STEP * pull
            return self.estimate + pull
        pull = strength * (gaps - _aim_under(totals, gaps))
        self.estimate = np.maximum(self.estimate + _DUAL_STEP * pull, 0)
        return np.maximum(self.estimate + pull, 0)
