"""The iterates of Moving Targets, and which of them become the model."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.mt.evaluation import Evaluation, Rank, rank_of
from mt_bench.methods.mt.master_setup import AugmentedData

Keep = Literal["last", "best", "mix"]

_SHARES_OF_NEWEST = np.linspace(0.1, 1, 10)
_ADJUSTMENTS = (-0.2, -0.05, -0.02, 0.02, 0.05, 0.2)  # shares that an iterate may gain or lose
_SWEEPS = 2


@dataclass(frozen=True)
class Iterate:
    iteration: int
    fitted: Any  # as `LearnerStep.fitted` held it
    evaluation: Evaluation


class Iterates:
    """Sees each iterate in turn, and keeps the last, the best, or the best weighted mean of their scores.

    Under feedback the iterates swing around a bound. A mix of those on either side lands on it.
    """

    def __init__(self, problem: AugmentedData, keep: Keep) -> None:
        self._problem = problem
        self._keep = keep
        self._iterates: list[Iterate] = []
        self._weights = np.zeros(0)
        self._n_times_inside = 0

    @property
    def kept(self) -> list[tuple[Iterate, float]]:
        """The iterates that have a weight, with the heaviest first."""
        order = np.argsort(-self._weights, kind="stable")
        return [(self._iterates[number], float(self._weights[number])) for number in order if self._weights[number]]

    @property
    def have_landed(self) -> bool:
        """Whether the mix met the bounds before the latest iterate, which has had its chance to lower the loss."""
        return self._n_times_inside > 1

    def add(self, iterate: Iterate) -> None:
        if self._keep != "last":  # under a warm start, the next fit changes the learner in place
            iterate = replace(iterate, fitted=copy.deepcopy(iterate.fitted))
        if self._keep == "mix" and self._iterates:
            self._iterates.append(iterate)
            self._weights = self._best_mix(np.append(self._weights, 0.0))
        elif self._keep == "last" or not self._iterates or iterate.evaluation.rank < self._rank(self._weights):
            self._iterates = [iterate]
            self._weights = np.ones(1)
        if self._keep == "mix":
            self._n_times_inside += self._rank(self._weights).is_inside

    def _best_mix(self, earlier_best: Array) -> Array:
        """Counts of classes jump, so there is no gradient to follow. The search tries shares along lines instead."""
        *earlier, newest = alone = np.eye(len(earlier_best))
        starts = np.unique([earlier_best, *earlier], axis=0)
        with_newest = [_towards(start, newest, share) for start in starts for share in _SHARES_OF_NEWEST]
        best = min([earlier_best, *with_newest], key=self._rank)
        for _ in range(_SWEEPS):
            nearby = [_towards(best, iterate, share) for iterate in alone for share in _ADJUSTMENTS]
            best = min([best, *(weights for weights in nearby if weights.min() >= 0)], key=self._rank)
        return np.asarray(best)

    def _rank(self, weights: Array) -> Rank:
        evaluations = [iterate.evaluation for iterate in self._iterates]
        scores = sum(weight * evaluation.real_scores for weight, evaluation in zip(weights, evaluations, strict=True))
        # The probes are too many to score for every mix. This mean is about the most that it can violate them by.
        mean_violation = weights @ [evaluation.mean_violation for evaluation in evaluations]
        return rank_of(self._problem, np.asarray(scores), float(mean_violation))


def _towards(weights: Array, others: Array, share: float) -> Array:
    return np.asarray((1 - share) * weights + share * others)
