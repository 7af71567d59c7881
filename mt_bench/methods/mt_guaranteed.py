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
    """What `GuaranteedRegressor` and `GuaranteedClassifier` share.

    Parameters
    ----------
    grid_budget : int, optional
        The most points in a row's grid, up to 1,000,000. The default is 200,000 divided by the number of distinct
        grids in the training table, kept between 512 and 4,096. It always allows two knots for each feature, so from
        13 constrained features the fit is refused, and a benchmark skips the job, unless you raise it.
    n_knots : int, optional
        So many evenly spaced knots for each constrained feature, with straight lines between them. By default, knots
        go where they cut the error most, and between two of them the answer follows the model's mean response, made
        monotone. A feature that the model hardly uses may then get one knot, and has no effect.

    Attributes
    ----------
    axes_ : list of Axis
        The knots of each constrained feature.
    grid_size_ : int
        The points in a row's grid, each of which costs one pass through the networks.
    """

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

    Each prediction costs a whole grid. `DistilledRegressor` gives the same guarantee without one.

    Examples
    --------
    The labels fall from 3 to 1 where the model must rise, so both get their mean.

    >>> import numpy as np
    >>> from mt_bench import GuaranteedRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 20)
    >>> model = GuaranteedRegressor(n_members=1, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class GuaranteedClassifier(Classifier, _Guaranteed):
    """The classifier that matches `GuaranteedRegressor`.

    Examples
    --------
    The chance of the second class is told to rise, so the dip in the labels is levelled out.

    >>> import numpy as np
    >>> from mt_bench import GuaranteedClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat(["no", "yes", "yes", "yes"], 20)
    >>> y[40:45] = "no"
    >>> model = GuaranteedClassifier(n_members=1, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0], [2.0]])[:, 1].round(1).tolist()
    [0.9, 0.9]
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
