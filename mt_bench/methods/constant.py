"""The model that ignores its input."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench.arrays import Array
from mt_bench.constraints import DIDI, Constraint, ShapeConstraint
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.record import Method
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models.base import Constant


class _Constant(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "guaranteed", DIDI: "guaranteed"}

    def __init__(self, *, constraints: Sequence[Constraint] | None = None) -> None:
        self.constraints = constraints

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        labelled = data.labelled()
        self.model_ = Constant(data.objective.intercept(labelled.targets, labelled.weights))

    @property
    def score_(self) -> Array:
        return np.asarray(self.model_.scores)

    def _released_model(self, state: dict[str, Any]) -> Constant:
        return Constant(state.pop("score_"))


class ConstantRegressor(Regressor, _Constant):
    """Predict the mean label. It violates nothing and explains nothing, so it marks the floor."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class ConstantClassifier(Classifier, _Constant):
    """Predict the class frequencies."""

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
    suites=("default", "floor"),
    position=10,
)
