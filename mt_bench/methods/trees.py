"""scikit-learn's monotone gradient boosting."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, Decreasing, Increasing, Ordered
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.schema.encoding import encode, input_columns


class _Trees(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = dict.fromkeys(
        (Increasing, Decreasing, Ordered), "guaranteed"
    )

    def __init__(
        self,
        *,
        constraints: Sequence[Constraint] | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 500,
        max_leaf_nodes: int = 15,
        min_samples_leaf: int = 10,
        l2_regularization: float = 1.0,
        validation_fraction: float = 0.2,
        patience: int = 20,
        random_state: int | None = None,
    ) -> None:
        self.constraints = constraints
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.random_state = random_state

    def _check(self, data: TrainingData) -> None:
        require_number("learning_rate", self.learning_rate, 0, above=True)
        require_number("l2_regularization", self.l2_regularization, 0)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        for name, least in (("max_iter", 1), ("max_leaf_nodes", 2), ("min_samples_leaf", 1), ("patience", 1)):
            require_number(name, getattr(self, name), least, whole=True)
        for constraint in self.constraints_:
            if isinstance(constraint, Monotonic) and constraint.within:
                raise UnsupportedError(f"Trees are monotone everywhere or nowhere, so not {constraint}. Use mt or sbr.")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        self._orders = merged_orders(self.constraints_, self.schema_)
        train, held = data.labelled().hold_out(self.validation_fraction, rng)
        if not held.targets.any(axis=0).all() or (train.targets.sum(axis=0) == 0).any():
            train = held = data.labelled()  # a class is too rare to be split
        inputs, signs = self._inputs(train.rows)
        self.booster_ = (HistGradientBoostingClassifier if data.n_classes else HistGradientBoostingRegressor)(
            monotonic_cst=signs if signs.any() else None,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_leaf=self.min_samples_leaf,
            l2_regularization=self.l2_regularization,
            early_stopping=True,
            n_iter_no_change=self.patience,
            random_state=int(rng.integers(2**31)),
        )
        labels = [part.targets.argmax(axis=1) if data.n_classes > 2 else part.targets[:, 0] for part in (train, held)]
        # Boosting bins weighted rows far more slowly, so equal weights are not passed on.
        weights = train.weights if np.ptp(train.weights) > 0 else None
        held_inputs, _ = self._inputs(held.rows)
        self.booster_.fit(
            inputs, labels[0], weights, X_val=held_inputs, y_val=labels[1], sample_weight_val=held.weights
        )
        self.n_iter_ = self.booster_.n_iter_

    def _inputs(self, rows: Array) -> tuple[Array, Array]:
        """The booster's inputs and their directions.

        An ordered category becomes the flags "at or above c", one for each named c. Moving up the order only
        turns flags on, so a model that rises in every flag obeys exactly the declared partial order.
        """
        directions = {self.schema_.position(f): sign for c in self._shapes for f, sign in c.directions.items()}
        sources = input_columns(self.schema_)
        inputs, signs = [encode(self.schema_, rows, dtype=float)], [np.array([directions.get(at, 0) for at in sources])]
        for position, order in self._orders.items():
            codes, at_or_below = order.codes(self.schema_), order.closure(strict=False)
            is_named = rows[:, position, None] == codes
            inputs[0][np.ix_(is_named.any(axis=1), sources == position)] = 0
            inputs.append(is_named @ at_or_below.T)
            signs.append(np.ones(len(codes), int))
        return np.column_stack(inputs), np.concatenate(signs)

    def _scores(self, rows: Array) -> Array:
        score = getattr(self.booster_, "decision_function", self.booster_.predict)
        return np.asarray(score(self._inputs(rows)[0])).reshape(len(rows), -1)


class TreesRegressor(Regressor, _Trees):
    """Histogram gradient boosting that is monotone by construction, stopped early on held-out rows."""


class TreesClassifier(Classifier, _Trees):
    """The classifier that matches `TreesRegressor`."""
