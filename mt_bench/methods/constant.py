"""The model that ignores its input."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench.arrays import Array
from mt_bench.constraints import DIDI, Constraint, ShapeConstraint
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.training_data import TrainingData, to_scores


class _Constant(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "guaranteed", DIDI: "guaranteed"}

    def __init__(self, *, constraints: Sequence[Constraint] | None = None) -> None:
        self.constraints = constraints

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        labelled = data.labelled()
        self.score_ = to_scores(np.average(labelled.targets, axis=0, weights=labelled.weights), data.n_classes)

    def _scores(self, rows: Array) -> Array:
        return np.tile(self.score_, (len(rows), 1))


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
