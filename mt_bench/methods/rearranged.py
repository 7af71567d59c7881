"""Making any estimator exactly monotone, by sorting its predictions on a grid."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from mt_bench.constraints import Constraint
from mt_bench.errors import InputError, require_choice
from mt_bench.estimators import learners
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.prefitted import TakesFittedModel
from mt_bench.estimators.rearrangement import SUPPORT, RearrangedEstimator, Rearrangement
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.schema.encoder import encoder_for
from mt_bench.training.data import TrainingData
from mt_bench.training.stopping import IS_KEPT


@estimator_dataclass
class _Rearranged(TakesFittedModel, RearrangedEstimator):
    """The options, and the training of the estimator that is rearranged.

    Parameters
    ----------
    estimator : estimator or {"linear", "forest", "boosting"}, default="boosting"
        Any scikit-learn estimator. Its answer for a row must not depend on chance, or on the other rows that it is
        asked about. A model that is fitted already goes in as `sklearn.frozen.FrozenEstimator(model)`, and `fit` then
        only places the grid.
    scaling : {"auto", "standard", "minmax"} or None, default="auto"
        How numbers are scaled for the estimator. None hands it the DataFrame. "auto" does so for a pipeline or one of
        our estimators, and gives a bare learner standardised numbers.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, before it is rearranged.
    """

    support = SUPPORT
    objectives = LOG_LINK

    estimator: Any = field(default="boosting", kw_only=False)
    constraints: Sequence[Constraint] | None = None
    grid_budget: int | None = None
    n_knots: int | None = None
    scaling: str | None = "auto"
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    @property
    def _rearrangement(self) -> Rearrangement:
        return Rearrangement(self.schema_, self.constraints_, self.grid_budget, self.n_knots)

    def _chosen_objective(self) -> ObjectiveChoice:
        return learners.objective_for(self)

    def _check(self, data: TrainingData) -> None:
        require_choice("scaling", self.scaling, ("auto", "standard", "minmax", None))
        if isinstance(self.estimator, FrozenEstimator):
            self._prefitted_model()
        else:
            learners.new_learner(self.estimator, data.objective, np.random.default_rng(0))
        self._rearrangement.check()

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        with self._rearrangement.after(self, data, rng):
            if isinstance(self.estimator, FrozenEstimator):
                self.estimator_ = self.estimator
                self.model_ = self._prefitted_model()
            else:
                self._train(data, rng, report)

    def _train(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        learner = learners.new_learner(self.estimator, data.objective, rng, has_ties=bool(data.ties))
        data = replace(data, targets=learners.in_learners_units(data.targets, self.estimator, data.objective))
        encoder = encoder_for(self.schema_, self._scaling_for(learner))

        def keep(fitted: Any) -> None:
            function = learners.as_model(fitted, data.objective, named=isinstance(self.estimator, str))
            self.estimator_ = fitted
            self.model_ = Encoded(encoder, function)

        def relay(current: Any, record: dict[str, float]) -> None:
            keep(current)
            report(record | {IS_KEPT: getattr(current, "kept_iteration_", None) == record["step"]})

        if isinstance(learner, ConstrainedEstimator):
            ties: dict[str, Any] = data.ties.options if data.ties else {}
            keep(learner.fit(encoder(data.rows, float), data.learner_labels, data.weights, callback=relay, **ties))
        else:
            labelled = data.labelled()
            inputs = encoder(labelled.rows, float)
            keep(learners.fit_to_targets(learner, inputs, labelled.targets, labelled.weights, rng))

    def _scaling_for(self, learner: Any) -> Any:
        if self.scaling != "auto":
            return self.scaling
        # Our own estimators and pipelines name their columns; a bare learner wants numbers.
        takes_table = isinstance(learner, ConstrainedEstimator) or hasattr(learner, "steps")
        return None if takes_table else "standard"

    def _prefitted_model(self) -> Encoded:
        if self.scaling not in ("auto", None):
            raise InputError("A FrozenEstimator gets the columns as they are. Leave scaling at 'auto'.")
        return self._frozen_model(self.estimator.estimator, "Rearranged")


@estimator_dataclass
class RearrangedRegressor(Regressor, _Rearranged):
    """Fit any estimator, and make it monotone in the declared features everywhere, by construction.

    To predict a row, the estimator is asked at every combination of some values of the constrained features, the
    knots, while the row's other features stay as they are. The answers are sorted along each feature in turn, and are
    interpolated at the row's own values. Beyond the outer knots the prediction is flat. So one prediction costs up to
    `grid_budget` of the estimator's.

    Examples
    --------
    >>> from mt_bench import RearrangedRegressor
    >>> from mt_bench.constraints import Increasing
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> model = RearrangedRegressor(KNeighborsRegressor(1), constraints=[Increasing(0)], n_knots=3)
    >>> model.fit([[0.0], [1.0], [2.0]], [0.0, 2.0, 1.0]).predict([[0.0], [1.0], [2.0]]).round(6).tolist()
    [0.0, 1.0, 2.0]
    """


@estimator_dataclass
class RearrangedClassifier(Classifier, _Rearranged):
    """Fit any classifier, and make its probability monotone in the declared features everywhere, by construction.

    It works as `RearrangedRegressor` does, and sorts and interpolates the log-odds.

    Examples
    --------
    The shares of the positive class are 25%, 75% and 50% at the three values.

    >>> from mt_bench import RearrangedClassifier
    >>> from mt_bench.constraints import Increasing
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = [[0]] * 4 + [[1]] * 4 + [[2]] * 4, [1, 0, 0, 0] + [1, 1, 1, 0] + [1, 1, 0, 0]
    >>> model = RearrangedClassifier(DecisionTreeClassifier(), constraints=[Increasing(0)], n_knots=3).fit(X, y)
    >>> model.predict_proba([[0], [1], [2]])[:, 1].round(2).tolist()
    [0.25, 0.5, 0.75]
    """
