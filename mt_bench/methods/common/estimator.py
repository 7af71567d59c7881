"""What all estimators share: checking and converting the input, progress reports, and prediction."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.checks import (
    as_constraints,
    population_constraints,
    resolve_all,
    shape_constraints,
)
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.methods.common.bounds import missed_bounds
from mt_bench.methods.common.support import Support, look_up
from mt_bench.methods.common.table_estimator import Callback, Report, TableEstimator
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models.base import states_of
from mt_bench.models.fitted import FittedModel, fitted_model
from mt_bench.objectives import Objective, SquaredError
from mt_bench.objectives.log_loss import log_loss_for

_SHARED_WITH_PARTS = ("schema_", "objective_", "classes_", "n_features_in_", "_by_name", "_categoricals")


class ConstrainedEstimator(TableEstimator):
    """A method lists in `support` the constraints that it honours, and its `_fit` leaves a model of rows in `model_`.

    One that overrides `_scores` instead works too, but is saved as a pickle.
    """

    support: ClassVar[Mapping[type[Constraint], Support]] = {}
    objective_: Objective
    learns_states: ClassVar[bool] = False  # whether it trains on `data.unfilled`, so that gaps and codes stay apart
    keeps_guarantees_if_stopped: ClassVar[bool] = False  # by an exception from the callback
    _is_training = False

    @classmethod
    def support_for(cls, kind: type[Constraint]) -> Support:
        """What the method does with a kind of constraint, under its default options."""
        return look_up(cls.support, kind)

    def support_of(self, constraint: Constraint) -> Support:
        """What this estimator does with a constraint, under its own options. A callback sees no guarantee yet."""
        support = self.support_for(type(constraint))
        return "encouraged" if support == "guaranteed" and self._is_training else support

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, callback: Callback | None = None, special: Any = None
    ) -> Self:
        """Fit on a DataFrame or an array. A missing value in `y` marks an unlabelled row.

        `special` maps a column to the values that are codes, such as [-7, -8], or to the range of its real values,
        such as "0..7". No constraint applies to a code or a gap.

        After each iteration or epoch, `callback(estimator, record)` gets the entry just added to `history_`.
        The estimator can predict at that moment, and an exception from the callback ends the fit.

        A model that ends outside the bound of a population constraint warns, and says so in `missed_bounds_`.
        """
        prepared = copy.copy(self)  # input that is refused must leave a fitted model as it was
        data = prepared._prepare(X, y, sample_weight, special)
        self.__dict__ = prepared.__dict__
        self.__dict__.pop("model_", None)
        self.missed_bounds_: list[str] = []
        self._is_training = True
        try:
            self._fit(data, self._new_rng(), self._start_history(callback))
        finally:
            self._is_training = False
        if self._populations:
            rows = data.unfilled if states_of(getattr(self, "model_", None)) else data.rows
            self.missed_bounds_ = missed_bounds(self._populations, self.schema_, data, self._scores(rows))
        for sentence in self.missed_bounds_:
            warnings.warn(f"{sentence} Train for longer, or loosen the bound.", ConvergenceWarning, stacklevel=2)
        return self

    def check(self, X: Any, y: Any, *, special: Any = None) -> Self:
        """Raise what `fit` would raise about the data, the constraints or the options, and change nothing."""
        copy.copy(self)._prepare(X, y, None, special)
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any, special: Any) -> TrainingData:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        declared = as_constraints(getattr(self, "constraints", None))
        unfilled = self._learn_columns(X, declared, special)
        rows = self.schema_.impute(unfilled)
        self.constraints_ = resolve_all(declared, self.schema_)
        labels = column_or_1d(y.astype(object) if isinstance(y, pd.Series) and y.hasnans else y, warn=True)
        check_consistent_length(rows, labels)
        weights = _checked_weights(sample_weight, len(rows))
        known = ~pd.isna(labels)
        if not (known & (weights > 0)).any():
            raise InputError("No row has a target value. Supply some labelled rows.")
        known_labels = pd.Series(labels[known]).infer_objects()
        if known_labels.dtype.kind == "f" and np.isinf(known_labels).any():
            raise InputError("Input y contains infinity. Replace that target value, or leave it blank.")
        self.objective_, known_targets = self._encode_labels(known_labels, weights[known])
        targets = np.full((len(rows), known_targets.shape[1]), np.nan)
        targets[known] = known_targets
        data = TrainingData(rows, targets, weights, self.objective_, None if rows is unfilled else unfilled)
        self._accept(data := data.take(weights > 0))
        return data

    def join(self, whole: "ConstrainedEstimator", data: TrainingData) -> Self:
        """Become a part of another one, with its columns, its objective and, unless a baseline, its constraints."""
        self.__dict__.update({name: value for name, value in vars(whole).items() if name in _SHARED_WITH_PARTS})
        self.constraints_ = whole.constraints_ if self.support else []
        self._accept(data)
        return self

    def fit_part(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        """Fit an estimator that has joined another, on that one's rows or on some of them."""
        self._fit(data, rng, self._start_history(lambda _, record: report(record)))

    def _accept(self, data: TrainingData) -> None:
        for constraint in self.constraints_:
            if self.support_of(constraint) == "unsupported":
                raise UnsupportedError(f"{self._name} cannot honour {constraint}. Use Moving Targets or SBR.")
            if isinstance(constraint, ShapeConstraint) and self.objective_.n_outputs > 1:
                raise UnsupportedError(
                    f"{constraint} has no meaning for a target with {data.n_classes} classes: there is no single "
                    "output that could rise or fall. Merge the classes into two, or predict a number."
                )
            if isinstance(constraint, PopulationConstraint):
                data.totals(constraint, self.schema_)
        self._check(data)

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def _shapes(self) -> list[ShapeConstraint]:
        return shape_constraints(self.constraints_)

    @property
    def _populations(self) -> list[PopulationConstraint]:
        return population_constraints(self.constraints_)

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        raise NotImplementedError

    def _check(self, data: TrainingData) -> None:
        """Refuse bad options, and constraints that this method cannot honour in this combination."""

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        raise NotImplementedError

    def _scores(self, rows: Array) -> Array:
        """Standardised predictions or logits for imputed rows, with as many columns as `TrainingData.targets`."""
        check_is_fitted(self, "model_")
        return self.model_.predict(rows)

    def _predictions(self, X: Any) -> Array:
        scores = self._scores(self._to_rows(X))
        return self.objective_.predictions(scores)

    def frozen(self) -> FittedModel | None:
        """The fitted model as plain data, or None if a subclass predicts in a way of its own."""
        ours = [getattr(type(self), name, None) for name in ("_scores", "_to_rows", "predict", "predict_proba")]
        if any(method and not method.__module__.startswith(__package__) for method in ours):
            return None
        return fitted_model(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "constraints_" in state and "objective_" not in state:  # pickled by a release that had no objectives
            state["missed_bounds_"] = []
            if "classes_" in state:
                state["objective_"] = log_loss_for(len(state["classes_"]))
            else:
                state["objective_"] = SquaredError(state.pop("label_mean_"), state.pop("label_spread_"))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class Regressor(RegressorMixin, ConstrainedEstimator):
    objective_kind: ClassVar[type[Objective]] = SquaredError

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        try:
            numbers = labels.to_numpy(dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"A regression target must be numeric ({error}). Use a classifier.") from None
        objective = self.objective_kind.fit(numbers, weights)
        return objective, objective.targets(numbers)

    @property
    def label_mean_(self) -> float:
        return float(self.objective_.labels(np.zeros((1, 1)))[0])

    @property
    def label_spread_(self) -> float:
        return self.objective_.unit

    def predict(self, X: Any) -> Array:
        return self._predictions(X)


class Classifier(ClassifierMixin, ConstrainedEstimator):
    """With two classes, shape constraints bind the probability of the second, `classes_[1]`."""

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        check_classification_targets(labels.to_numpy())
        self.classes_, codes = np.unique(labels.to_numpy(), return_inverse=True)
        if len(np.unique(codes[weights > 0])) < 2:
            only = self.classes_.tolist()[codes[weights > 0][0]]
            raise InputError(f"The target has only one class, {only!r}. Supply rows of at least two classes.")
        objective = log_loss_for(len(self.classes_))
        return objective, objective.targets(codes)

    def predict_proba(self, X: Any) -> Array:
        return self._predictions(X)

    def predict(self, X: Any) -> Array:
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])


def _checked_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows. Give one for each.")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("Every sample weight must be finite and not negative, and they cannot all be zero.")
    return weights
