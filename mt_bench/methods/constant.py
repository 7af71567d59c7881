"""The model that ignores its input."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, FairnessConstraint, ShapeConstraint, Slope
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support, SupportTable
from mt_bench.estimators.table import Report
from mt_bench.models.base import Constant
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.data import TrainingData


@estimator_dataclass
class _Constant(ConstrainedEstimator):
    """The best constant under the objective.

    Attributes
    ----------
    score_ : ndarray
        That constant on the model's own scale: standardised, or before the link.
    """

    objectives = FURTHER_OBJECTIVES
    support: ClassVar[SupportTable] = {ShapeConstraint: "guaranteed", FairnessConstraint: "guaranteed"}

    constraints: Sequence[Constraint] | None = None
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None

    def support_of(self, constraint: Constraint) -> Support:
        is_steep = isinstance(constraint, Slope) and not constraint.allows_flat
        return "unsupported" if is_steep else super().support_of(constraint)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        labelled = data.labelled()
        self.model_ = Constant(data.objective.intercept(labelled.targets, labelled.weights))

    @property
    def score_(self) -> Array:
        return np.asarray(self.model_.scores)


@estimator_dataclass
class ConstantRegressor(Regressor, _Constant):
    """Predict the mean label. It violates nothing and explains nothing, so it marks the floor.

    Under the objective "quantile" it predicts the labels' quantiles.

    Examples
    --------
    >>> from mt_bench import ConstantRegressor
    >>> ConstantRegressor().fit([[0], [1]], [2.0, 4.0]).predict([[7]]).tolist()
    [3.0]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


@estimator_dataclass
class ConstantClassifier(Classifier, _Constant):
    """Predict the class frequencies, whatever the row.

    Examples
    --------
    >>> from mt_bench import ConstantClassifier
    >>> model = ConstantClassifier().fit([[0], [1], [2], [3]], ["no", "no", "no", "yes"])
    >>> model.predict_proba([[7]]).round(2).tolist()
    [[0.75, 0.25]]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


METHOD = Method(
    "constant",
    "The mean label",
    regressor=ConstantRegressor,
    classifier=ConstantClassifier,
    constrained=False,
    suites=("default", "floor", "plain"),
    position=10,
)
