"""The model that ignores its input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench._utils.arrays import Array
from mt_bench.constraints import DIDI, Constraint, ShapeConstraint, Slope
from mt_bench.estimators.base import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.estimators.method import Method
from mt_bench.estimators.objective_options import ObjectiveOptions
from mt_bench.models.base import Constant
from mt_bench.training.data import TrainingData


@dataclass(kw_only=True, repr=False, eq=False)
class _Constant(ObjectiveOptions, ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "guaranteed", DIDI: "guaranteed"}

    constraints: Sequence[Constraint] | None = None

    def support_of(self, constraint: Constraint) -> Support:
        is_steep = isinstance(constraint, Slope) and not constraint.allows_flat
        return "unsupported" if is_steep else super().support_of(constraint)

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


@dataclass(kw_only=True, repr=False, eq=False)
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
    suites=("default", "floor", "plain"),
    position=10,
)
