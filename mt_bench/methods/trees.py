"""scikit-learn's monotone gradient boosting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from mt_bench.constraints import Constraint
from mt_bench.errors import require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.learners import boosting_loss
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension, around
from mt_bench.estimators.support import MONOTONE_GUARANTEES
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded
from mt_bench.objectives import Tweedie
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.states import states_in
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import directed_encoder, input_directions, require_whole_ranges
from mt_bench.training.folds import Fit
from mt_bench.training.sklearn_import import boosted_trees
from mt_bench.training.wrappers.balancing import balanced
from mt_bench.training.wrappers.slope_limits import SlopeLimits, check_slopes


@estimator_dataclass
class _Trees(ConstrainedEstimator):
    support = MONOTONE_GUARANTEES
    learns_states = True
    objectives = LOG_LINK

    constraints: Sequence[Constraint] | None = None
    learning_rate: float = 0.1
    max_iter: int = 500
    max_leaf_nodes: int = 15
    min_samples_leaf: int = 10
    l2_regularization: float = 1.0
    validation_fraction: float = 0.2
    patience: int = 20
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        check_slopes(self.constraints_, self.schema_, self.objective_)
        require_number("learning_rate", self.learning_rate, 0, above=True)
        require_number("l2_regularization", self.l2_regularization, 0)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        for name, least in (("max_iter", 1), ("max_leaf_nodes", 2), ("min_samples_leaf", 1), ("patience", 1)):
            require_number(name, getattr(self, name), least, whole=True)
        require_whole_ranges(self.constraints_, "Trees are")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        states = states_in(self.schema_, data.labelled().unfilled)
        encoder = replace(directed_encoder(self.schema_, self.constraints_), states=states, keeps_gaps=True)
        train, held = data.labelled().hold_out(self.validation_fraction, rng)
        if not held.targets.any(axis=0).all() or (train.targets.sum(axis=0) == 0).any():
            train = held = data.labelled()  # a class is too rare to be split
        signs = input_directions(encoder, self.constraints_)
        kind = HistGradientBoostingClassifier if data.objective.classifies else HistGradientBoostingRegressor
        self.booster_ = kind(
            **({"loss": boosting_loss(data.objective)} if isinstance(data.objective, Tweedie) else {}),
            monotonic_cst=signs if signs.any() else None,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=min(self.min_samples_leaf, max(len(train) // 4, 1)),  # or a tiny table gets no split
            l2_regularization=self.l2_regularization,
            early_stopping=True,
            n_iter_no_change=self.patience,
            random_state=int(rng.integers(2**31)),
        )
        # Boosting bins weighted rows far more slowly, so equal weights are not passed on.
        weights = train.weights if np.ptp(train.weights) > 0 else None
        inputs, held_inputs = encoder(train.unfilled, float), encoder(held.unfilled, float)
        inputs[:, np.isnan(inputs).all(axis=0)] = 0  # boosting cannot bin a column that is all gaps
        validation = {"X_val": held_inputs, "y_val": held.learner_labels, "sample_weight_val": held.weights}
        self.booster_.fit(inputs, train.learner_labels, weights, **validation)
        self.n_iter_ = self.booster_.n_iter_
        self.model_ = Encoded(encoder, boosted_trees(self.booster_))

    def _finish(self, data: TrainingData) -> None:
        fit = balanced(Fit(self.model_, self.objective_), self.schema_, data)
        self.objective_ = fit.objective
        self.model_ = SlopeLimits.of(self.constraints_, self.schema_, data).apply(fit).model


@estimator_dataclass
class TreesRegressor(Regressor, _Trees):
    """Histogram gradient boosting that is monotone by construction, stopped early on held-out rows."""


@estimator_dataclass
class TreesClassifier(Classifier, _Trees):
    """The classifier that matches `TreesRegressor`."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("learning_rate", low=0.02, high=0.4)
    yield Dimension("max_leaf_nodes", low=2, high=63)
    yield Dimension("min_samples_leaf", low=2, high=40)
    yield Dimension("l2_regularization", low=0.01, high=100.0)
    yield around("patience", default)


METHOD = Method(
    "trees",
    "scikit-learn's monotone gradient boosting",
    regressor=TreesRegressor,
    classifier=TreesClassifier,
    space=_space,
    suites=("default", "baseline", "field"),
    position=60,
    fit_rank=20,
)
