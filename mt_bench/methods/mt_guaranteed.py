"""Adaptive Moving Targets, rearranged: the `mt-guaranteed` method."""

from dataclasses import replace

import numpy as np

from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.rearrangement import SUPPORT, RearrangedEstimator, Rearrangement
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.methods import mt_adaptive
from mt_bench.methods.mt_adaptive.estimator import AdaptiveEstimator
from mt_bench.training.data import TrainingData

_SMALLEST_BUDGET = 512  # the fused kernel makes a grid point cheap


@estimator_dataclass
class _Guaranteed(AdaptiveEstimator, RearrangedEstimator):
    """Its options are described in its two bases."""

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
    """`RearrangedRegressor` around `AdaptiveMovingTargetsRegressor`, as one estimator with the options of both.

    It is monotone by construction. Each prediction costs a whole grid, so `DistilledRegressor`, which gives the same
    guarantee without one, predicts far faster.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import GuaranteedRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 9, 200)[:, None]
    >>> model = GuaranteedRegressor(constraints=[Increasing(0)], n_members=1, random_state=0)
    >>> model.fit(X, np.sqrt(X[:, 0])).predict([[1.0], [4.0]]).round(1).tolist()
    [1.0, 2.0]
    """


@estimator_dataclass
class GuaranteedClassifier(Classifier, _Guaranteed):
    """`RearrangedClassifier` around `AdaptiveMovingTargetsClassifier`, as one estimator with the options of both.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import GuaranteedClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = GuaranteedClassifier(constraints=[Increasing(0)], n_members=1, n_iter=10, random_state=0)
    >>> model.fit(X, X[:, 0] > 6).predict([[5.0], [7.0]]).tolist()
    [False, True]
    """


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
