"""Bringing a trained network inside its population bounds.

Multipliers that are learnt from mini-batches circle their optimum, and whole classes flip in crowds, so that hardly any
epoch ends inside a bound. Here they are an augmented Lagrangian's, and are set from the gaps of all rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import DIDI, FairnessConstraint, PopulationConstraint, Totals
from mt_bench.methods.sbr.penalised import Variables
from mt_bench.training.gap_space import GapSpace
from mt_bench.training.tensorflow.loop import Trainer

_BATCHES_PER_ROUND = 8
_FIRST_STRENGTH = 3.0  # of the quadratic penalty
_TIGHTENING = 1.02  # each round multiplies the strength by this
_DUAL_STEP = 0.05
_MEMORY = 0.9
# Aiming at a bound itself would only ever approach it.
_MARGIN = 0.02  # on the scale of the targets
_SHARE_OF_BOUND = 0.95
_SHARE_OF_UNEVEN_BOUND = 0.8


class _Schedule(NamedTuple):
    first_rate: float  # relative to the learning rate
    n_warming: int  # rounds over which the rate grows to that, so that a near miss gets small steps
    slowing: float  # each round divides the rate by this

    def rate(self, number: int) -> float:
        return self.first_rate * min((number + 1) / self.n_warming, 1.0) / self.slowing**number


_SCHEDULE = _Schedule(first_rate=0.2, n_warming=1, slowing=1.02)
_UNEVEN_SCHEDULE = _Schedule(first_rate=1.0, n_warming=20, slowing=1.01)


def has_uneven_gaps(constraint: PopulationConstraint) -> bool:
    """A gap between small cells, or a high power's coefficient, pulls far harder on some rows than DIDI's gaps do."""
    return isinstance(constraint, FairnessConstraint) and not isinstance(constraint, DIDI)


class Settling:
    """Short rounds of ever smaller steps. The `trainer` moves the network alone, and the multipliers are set here."""

    def __init__(
        self,
        trainer: Trainer,
        arrays: Mapping[str, Array],
        constraints: Sequence[PopulationConstraint],
        all_totals: Sequence[Totals],
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._trainer = trainer
        self._arrays = arrays
        self._n_rows = _BATCHES_PER_ROUND * batch_size
        self._rng = rng
        self._schedule = _UNEVEN_SCHEDULE if any(map(has_uneven_gaps, constraints)) else _SCHEDULE
        learnt = Variables.of(trainer.parameters, len(all_totals)).multipliers
        self._duals = [
            _ProjectingDual(GapSpace.of(totals), start) if has_uneven_gaps(constraint) else _Dual(totals, start)
            for constraint, totals, start in zip(constraints, all_totals, learnt, strict=True)
        ]

    def run_round(self, number: int, counted: Sequence[Array]) -> Array:
        """Set the multipliers from the `counted` outputs, train a little, and return the trainer's statistics."""
        strength = _FIRST_STRENGTH * _TIGHTENING**number
        multipliers = [dual.update(outputs, strength) for dual, outputs in zip(self._duals, counted, strict=True)]
        variables = Variables.of(self._trainer.parameters, len(multipliers))
        self._trainer.assign(variables._replace(multipliers=multipliers).flat())

        rows = self._rng.permutation(len(self._arrays["weight"]))[: self._n_rows]
        sample = {name: array[rows] for name, array in self._arrays.items()}
        return self._trainer.epoch(sample, self._schedule.rate(number))


@dataclass
class _Dual:
    """A running estimate of one population constraint's multipliers."""

    totals: Totals
    estimate: Array

    def update(self, outputs: Array, strength: float) -> Array:
        """Return the multipliers for the next round: the new estimate, plus the quadratic penalty's gradient."""
        totals = self.totals
        gaps = totals.gaps(outputs)
        if totals.summed:
            share_to_remove = max(1 - _SHARE_OF_BOUND * totals.bound / max(totals.value(outputs), 1e-12), 0)
            gradient = strength * gaps / 2 * share_to_remove
            self.estimate = _MEMORY * self.estimate + _DUAL_STEP * gradient
            return self.estimate + gradient
        gradient = strength * (gaps - _goal_under_bound(totals, gaps))
        self.estimate = np.maximum(self.estimate + _DUAL_STEP * gradient, 0)
        return np.maximum(self.estimate + gradient, 0)


@dataclass
class _ProjectingDual:
    """The same for uneven gaps. Its penalty is on how far the rows must move to meet the bound."""

    space: GapSpace
    estimate: Array

    def update(self, outputs: Array, strength: float) -> Array:
        space = self.space
        held_down = space.to_gaps @ (space.to_gaps.T @ self.estimate) / strength  # by the estimate so far
        gaps = space.totals.gaps(outputs) + held_down
        multipliers = strength * space.multipliers(gaps, _SHARE_OF_UNEVEN_BOUND * space.totals.bound)
        self.estimate = self.estimate + _DUAL_STEP * (multipliers - self.estimate)
        return multipliers


def _goal_under_bound(totals: Totals, gaps: Array) -> float:
    """Where to steer gaps that must each stay under the bound."""
    are_class_shares = len(totals.sizes) == 1 and gaps.size > 1 and np.isclose(gaps.sum(), 1)
    if are_class_shares:
        return (totals.bound + 1 / gaps.size) / 2  # halfway from an even share to the bound
    return totals.bound - _MARGIN
