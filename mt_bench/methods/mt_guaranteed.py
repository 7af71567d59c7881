"""Adaptive Moving Targets, rearranged: the `mt-guaranteed` method."""

from dataclasses import replace

import numpy as np

from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.rearrangement import SUPPORT, Rearrangement
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.methods import mt_adaptive
from mt_bench.methods.mt_adaptive.estimator import AdaptiveEstimator
from mt_bench.training.data import TrainingData

_SMALLEST_BUDGET = 512  # the fused kernel makes a grid point cheap


@estimator_dataclass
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


@estimator_dataclass
class GuaranteedRegressor(Regressor, _Guaranteed):
    """`RearrangedRegressor` around `AdaptiveMovingTargetsRegressor`, as one estimator with the options of both."""


@estimator_dataclass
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
    fit_rank=None,
)
