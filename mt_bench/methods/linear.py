"""The unconstrained linear learner, as the baseline of the tasks where Moving Targets trains one."""

from typing import Literal

import numpy as np

from mt_bench.errors import require_choice
from mt_bench.estimators import learners
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData


@estimator_dataclass
class _Linear(ConstrainedEstimator):
    """The learner that Moving Targets calls "linear", fitted once to the labels.

    Parameters
    ----------
    scaling : {"standard", "minmax"}, default="standard"
        How numbers are scaled. Categories are one-hot.

    Attributes
    ----------
    estimator_ : estimator
        scikit-learn's model of the encoded rows. A model file leaves it out, and holds its coefficients.
    """

    objectives = LOG_LINK

    scaling: Literal["standard", "minmax"] = "standard"
    objective: str | None = None
    tweedie_power: float | None = None

    def _check(self, data: TrainingData) -> None:
        require_choice("scaling", self.scaling, ("standard", "minmax"))

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        encoder = Encoder(self.schema_, scaling=self.scaling)
        learner = learners.new_learner("linear", data.objective, rng)
        self.estimator_ = learners.fit_to_targets(learner, encoder(data.rows, float), data.targets, data.weights, rng)
        self.model_ = Encoded(encoder, learners.as_model(self.estimator_, data.objective, named=True))


@estimator_dataclass
class LinearRegressor(Regressor, _Linear):
    """Least squares, or under a log link a generalised linear model, on the encoded table."""


@estimator_dataclass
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
