"""scikit-learn's monotone gradient boosting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from mt_bench._utils.arrays import Array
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
    """The options and the training of scikit-learn's booster.

    Parameters
    ----------
    learning_rate : float, default=0.1
        The factor on each tree's values.
    max_iter : int, default=500
        The most rounds of boosting.
    max_leaf_nodes : int, default=15
        The most leaves of a tree.
    min_samples_leaf : int, default=10
        The fewest rows in a leaf. On a tiny table it is lowered to a quarter of the training rows.
    l2_regularization : float, default=1.0
        The L2 penalty on the leaves' values.
    validation_fraction : float, default=0.2
        The share of the rows that is held out, up to 0.9. If a class is too rare to be split, none are.
    patience : int, default=20
        Boosting stops after this many rounds with no lower loss on the held-out rows.

    Attributes
    ----------
    booster_ : HistGradientBoostingRegressor or HistGradientBoostingClassifier
        scikit-learn's model of the encoded rows. A model file leaves it out, and holds its trees as arrays.
    n_iter_ : int
        The number of rounds that were run.
    """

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
        require_number("max_iter", self.max_iter, 1, whole=True)
        require_number("max_leaf_nodes", self.max_leaf_nodes, 2, whole=True)
        require_number("min_samples_leaf", self.min_samples_leaf, 1, whole=True)
        require_number("patience", self.patience, 1, whole=True)
        require_whole_ranges(self.constraints_, "Trees are")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        states = states_in(self.schema_, data.unfilled)
        encoder = replace(directed_encoder(self.schema_, self.constraints_), states=states, keeps_gaps=True)
        train, held_out = data.hold_out(self.validation_fraction, rng)
        is_class_missing = not held_out.targets.any(axis=0).all() or (train.targets.sum(axis=0) == 0).any()
        if is_class_missing:
            train = held_out = data

        inputs = encoder(train.unfilled, float)
        inputs[:, np.isnan(inputs).all(axis=0)] = 0  # boosting cannot bin a column that is all gaps
        self.booster_ = self._new_booster(train, input_directions(encoder, self.constraints_), rng)
        self.booster_.fit(
            inputs,
            train.learner_labels,
            train.weights if np.ptp(train.weights) > 0 else None,  # it bins weighted rows far more slowly
            X_val=encoder(held_out.unfilled, float),
            y_val=held_out.learner_labels,
            sample_weight_val=held_out.weights,
        )
        self.n_iter_ = self.booster_.n_iter_
        self.model_ = Encoded(encoder, boosted_trees(self.booster_))

    def _new_booster(self, train: TrainingData, signs: Array, rng: np.random.Generator) -> Any:
        kind = HistGradientBoostingClassifier if train.objective.classifies else HistGradientBoostingRegressor
        booster = kind(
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
        if isinstance(train.objective, Tweedie):
            booster.set_params(loss=boosting_loss(train.objective))
        return booster

    def _finish(self, data: TrainingData) -> None:
        fit = balanced(Fit(self.model_, self.objective_), self.schema_, data)
        self.objective_ = fit.objective
        self.model_ = SlopeLimits.of(self.constraints_, self.schema_, data).apply(fit).model


@estimator_dataclass
class TreesRegressor(Regressor, _Trees):
    """Histogram gradient boosting that is monotone by construction, stopped early on held-out rows.

    It is scikit-learn's booster, with `Ordered` and `Slope` added to the constraints that it guarantees.

    Examples
    --------
    The labels dip from 4 to 2. The rising model pools that stretch.

    >>> import numpy as np
    >>> from mt_bench import TreesRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X, y = np.repeat([0, 1, 2], 50)[:, None], np.repeat([0.0, 4.0, 2.0], 50)
    >>> model = TreesRegressor(constraints=[Increasing(0)], validation_fraction=0, random_state=0).fit(X, y)
    >>> model.predict([[0], [1], [2]]).round(1).tolist()
    [0.0, 3.0, 3.0]
    """


@estimator_dataclass
class TreesClassifier(Classifier, _Trees):
    """Histogram gradient boosting for classes, whose probability is monotone by construction.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import TreesClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = TreesClassifier(constraints=[Increasing(0)], max_iter=20, random_state=0).fit(X, X[:, 0] > 6)
    >>> model.predict([[5.0], [7.0]]).tolist()
    [False, True]
    """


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
