"""Adaptive Moving Targets, rearranged: the `mt-guaranteed` method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mt_bench.estimators.base import Classifier, Regressor, Report
from mt_bench.estimators.rearrangement import SUPPORT, Rearrangement
from mt_bench.methods import mt_adaptive
from mt_bench.methods.mt_adaptive.estimator import AdaptiveEstimator
from mt_bench.models.grid import Grid
from mt_bench.training.data import TrainingData

_SMALLEST_BUDGET = 512  # the fused kernel makes a grid point cheap


@dataclass(kw_only=True, repr=False, eq=False)
class _Guaranteed(AdaptiveEstimator):
    support = SUPPORT

    grid_budget: int | None = None
    n_knots: int | None = None

    @property
    def _rearrangement(self) -> Rearrangement:
        return Rearrangement(self.schema_, self._shapes, self.grid_budget, self.n_knots, _SMALLEST_BUDGET, fused=True)

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        self._rearrangement.check()

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        with self._rearrangement.after(self, data, rng):
            super()._fit(data, rng, report)

    def _released_model(self, state: dict[str, Any]) -> Grid:
        return Grid(super()._released_model(state), tuple(state["axes_"]), fused=True)


class GuaranteedRegressor(Regressor, _Guaranteed):
    """`RearrangedRegressor` around `AdaptiveMovingTargetsRegressor`, as one estimator with the options of both."""


@dataclass(kw_only=True, repr=False, eq=False)
class GuaranteedClassifier(Classifier, _Guaranteed):
    """The classifier that matches `GuaranteedRegressor`."""


METHOD = replace(
    mt_adaptive.METHOD,
    name="mt-guaranteed",
    description="mt-adaptive, rearranged to be exactly monotone",
    regressor=GuaranteedRegressor,
    classifier=GuaranteedClassifier,
    suites=("field",),
    position=100,
    fit_rank=10,
)
