"""The unconstrained linear learner, as the baseline of the tasks where Moving Targets teaches one."""

from typing import Literal

import numpy as np

from mt_bench.arrays import Array
from mt_bench.errors import require_choice
from mt_bench.methods.common import learners
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.schema.encoding import encode


class _Linear(ConstrainedEstimator):
    def __init__(self, *, scaling: Literal["standard", "minmax"] = "standard") -> None:
        self.scaling = scaling

    def _check(self, data: TrainingData) -> None:
        require_choice("scaling", self.scaling, ("standard", "minmax"))

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data, self._n_classes = data.labelled(), data.n_classes
        learner = learners.new_learner("linear", data.n_classes, rng)
        inputs = encode(self.schema_, data.rows, self.scaling, float)
        self.estimator_ = learners.teach(learner, inputs, data.targets, data.weights, rng)

    def _scores(self, rows: Array) -> Array:
        return learners.learner_scores(
            self.estimator_, encode(self.schema_, rows, self.scaling, float), self._n_classes
        )


class LinearRegressor(Regressor, _Linear):
    """Least squares on the encoded table."""


class LinearClassifier(Classifier, _Linear):
    """Logistic regression on the encoded table."""
