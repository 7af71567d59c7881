"""The unconstrained linear learner, as the baseline of the tasks where Moving Targets teaches one."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mt_bench.errors import require_choice
from mt_bench.estimators import learners
from mt_bench.estimators.base import Classifier, ConstrainedEstimator, Regressor, Report
from mt_bench.estimators.method import Method
from mt_bench.estimators.objective_options import LogLinkOptions
from mt_bench.models.base import Encoded
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(LogLinkOptions, ConstrainedEstimator):
    scaling: Literal["standard", "minmax"] = "standard"

    def _check(self, data: TrainingData) -> None:
        require_choice("scaling", self.scaling, ("standard", "minmax"))

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data, encoder = data.labelled(), Encoder(self.schema_, scaling=self.scaling)
        learner = learners.new_learner("linear", data.objective, rng)
        self.estimator_ = learners.teach(learner, encoder(data.rows, float), data.targets, data.weights, rng)
        self.model_ = Encoded(encoder, learners.as_model(self.estimator_, data.objective, named=True))

    def _released_model(self, state: dict[str, Any]) -> Encoded:
        encoder = Encoder(state["schema_"], scaling=state["scaling"])
        return Encoded(encoder, learners.as_model(state["estimator_"], state["objective_"], named=True))


class LinearRegressor(Regressor, _Linear):
    """Least squares, or under a log link a generalised linear model, on the encoded table."""


@dataclass(kw_only=True, repr=False, eq=False)
class LinearClassifier(Classifier, _Linear):
    """Logistic regression on the encoded table."""


METHOD = Method(
    "linear",
    "Linear or logistic regression, unconstrained",
    regressor=LinearRegressor,
    classifier=LinearClassifier,
    constrained=False,
    suites=("population", "population/thesis", "plain"),
    position=20,
)
