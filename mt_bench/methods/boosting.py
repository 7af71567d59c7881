"""The unconstrained booster, as the baseline of the tasks where Moving Targets and fairlearn train one."""

import numpy as np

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
class _Boosting(ConstrainedEstimator):
    """The learner that Moving Targets calls "boosting", fitted once to the labels."""

    objectives = LOG_LINK

    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        encoder = Encoder(self.schema_)
        learner = learners.new_learner("boosting", data.objective, rng, has_ties=bool(data.ties))
        fitted = learners.fit_to_targets(learner, encoder(data.rows, float), data.targets, data.weights, rng)
        self.model_ = Encoded(encoder, learners.as_model(fitted, data.objective, named=True))


@estimator_dataclass
class BoostingRegressor(Regressor, _Boosting):
    """scikit-learn's histogram booster for numbers, with its default settings, on the encoded table."""


@estimator_dataclass
class BoostingClassifier(Classifier, _Boosting):
    """scikit-learn's histogram booster for classes, with its default settings, on the encoded table."""


METHOD = Method(
    "boosting",
    "scikit-learn's gradient boosting, unconstrained",
    regressor=BoostingRegressor,
    classifier=BoostingClassifier,
    constrained=False,
    suites=("fairness",),
    position=25,
)
