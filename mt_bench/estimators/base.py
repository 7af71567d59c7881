"""What all estimators share: checking and converting the input, progress reports, and prediction."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench.constraints import KINDS, Bounded, Constraint, PopulationConstraint, ShapeConstraint, Slope
from mt_bench.constraints.checks import (
    as_constraints,
    population_constraints,
    resolve_all,
    shape_constraints,
)
from mt_bench.constraints.limits import within_bounds
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.bounds import missed_bounds
from mt_bench.estimators.fit_metadata import FitMetadata, checked_weights
from mt_bench.estimators.labels import as_numbers, ordered_classes
from mt_bench.estimators.meaning import MEANING_OPTIONS, ClassMeaning, ColumnMeaning
from mt_bench.estimators.rare_categories import forget_unused_categories
from mt_bench.estimators.support import Support, look_up
from mt_bench.estimators.table import Callback, Report, TableEstimator
from mt_bench.estimators.units import require_users_units
from mt_bench.models.fitted import FittedModel, checked_exposure, fitted_model, times_exposure, with_positive_last
from mt_bench.objectives import Objective, Ordinal, SquaredError, Tweedie
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.objectives.decision import check_threshold, class_position, predicted_classes
from mt_bench.objectives.log_loss import log_loss_for
from mt_bench.schema.special import as_special
from mt_bench.training.data import TrainingData
from mt_bench.training.wrappers import slope_limits

_SHARED_WITH_PARTS = (
    "schema_",
    "objective_",
    "classes_",
    "n_features_in_",
    "_by_name",
    "_categoricals",
    "_positive_is_first",
)
_KNOWN_KINDS: Mapping[type[Constraint], Support] = dict.fromkeys(KINDS, "guaranteed")


class ConstrainedEstimator(ColumnMeaning, TableEstimator):
    """A method lists in `support` the constraints that it honours, and its `_fit` leaves a model of rows in `model_`.

    One that overrides `_scores` instead works too, but is saved as a pickle.
    """

    support: ClassVar[Mapping[type[Constraint], Support]] = {}
    objectives: ClassVar[tuple[str, ...]] = ()  # beside the plain ones. With any, it has `ObjectiveChoice`'s options
    objective_: Objective
    balances: ClassVar[bool] = True  # whether, under a log link, its predictions are scaled to the labels' total
    balances_under_bounds: ClassVar[bool] = False  # whether it allows for that when it aims at a population bound
    limits_slopes: ClassVar[bool] = False  # whether `fit` lays `SlopeLimited` over its model
    learns_states: ClassVar[bool] = False  # whether it trains on `data.unfilled`, so that gaps and codes stay apart
    keeps_guarantees_if_stopped: ClassVar[bool] = False  # by an exception from the callback
    _is_training = False

    @classmethod
    def support_for(cls, kind: type[Constraint]) -> Support:
        """What the method does with a kind of constraint, under its default options."""
        if issubclass(kind, Bounded):  # any model is clipped
            return look_up({Bounded: "guaranteed"} if cls.support and not cls._predicts_itself() else {}, kind)
        return look_up(cls.support, kind)

    def support_of(self, constraint: Constraint) -> Support:
        """What this estimator does with a constraint, under its own options. A callback sees no guarantee yet."""
        support = self.support_for(type(constraint))
        return "encouraged" if support == "guaranteed" and self._is_training else support

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        groups: Any = None,
        times: Any = None,
        protected: Any = None,
        callback: Callback | None = None,
        special: Any = None,
    ) -> Self:
        """Fit on a DataFrame or an array. A missing value in `y` marks an unlabelled row.

        Under a log link, `y` is a count or an amount over its `exposure`, and the model learns the rate. Wherever the
        method holds rows out, it keeps `groups` whole, or holds out the latest `times`. `protected` has columns that
        DIDI may name, and that the model never sees.

        `special` maps a column to the values that are codes, such as [-7, -8], or to the range of its real values,
        such as "0..7". No constraint applies to a code or a gap. They add to the estimator's own `special`.

        After each iteration or epoch, `callback(estimator, record)` gets the entry just added to `history_`.
        The estimator can predict at that moment, and an exception from the callback ends the fit.

        A model that ends outside the bound of a population constraint warns, and says so in `missed_bounds_`.
        """
        prepared = copy.copy(self)  # input that is refused must leave a fitted model as it was
        data = prepared._prepare(X, y, sample_weight, special, FitMetadata(exposure, groups, times, protected))
        self.__dict__ = prepared.__dict__
        self.__dict__.pop("model_", None)
        self.missed_bounds_: list[str] = []
        self._is_training = True
        try:
            self._fit(data, self._new_rng(), self._start_history(callback))
            self._balance(data)
        finally:
            self._is_training = False
            if self.limits_slopes and hasattr(self, "model_"):
                self.model_ = slope_limits.with_slopes(
                    self.model_, self.constraints_, self.schema_, self.objective_, data
                )
        if self._populations:
            outputs = self._as_outputs(self._training_predictions(data), data)
            self.missed_bounds_ = missed_bounds(self._populations, self.schema_, data, outputs)
        if hasattr(self, "model_") and self.frozen() is not None:
            forget_unused_categories(self, data.unfilled)
        for sentence in self.missed_bounds_:
            warnings.warn(f"{sentence} Train for longer, or loosen the bound.", ConvergenceWarning, stacklevel=2)
        return self

    def _training_predictions(self, data: TrainingData) -> Array:
        return self.objective_.predictions(self._scores(self._as_taken(data.unfilled)))

    def _as_outputs(self, predictions: Array, data: TrainingData) -> Array:
        return (data.objective.from_per_class if data.n_classes else data.objective.targets)(self._bounded(predictions))

    def _balance(self, data: TrainingData) -> None:
        """Early stopping and the mean of logarithms both leave the total short. One factor keeps every shape."""
        has_units = any(isinstance(c, Slope) for c in self._shapes) and not self.limits_slopes
        has_units |= any(look_up(_KNOWN_KINDS, type(c)) != "guaranteed" for c in self._shapes)  # one may have limits
        has_units |= bool(self._populations) and not self.balances_under_bounds
        if isinstance(objective := self.objective_, Tweedie) and self.balances and not has_units:
            expected = np.average(self._training_predictions(data := data.labelled()), weights=data.weights)
            self.objective_ = replace(objective, mean=float(objective.mean**2 / expected))

    def check(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        groups: Any = None,
        times: Any = None,
        protected: Any = None,
        special: Any = None,
    ) -> Self:
        """Raise what `fit` would raise about the data, the constraints or the options, and change nothing."""
        copy.copy(self)._prepare(X, y, sample_weight, special, FitMetadata(exposure, groups, times, protected))
        return self

    def _chosen_objective(self) -> ObjectiveChoice:
        return ObjectiveChoice.of(self) if self.objectives else ObjectiveChoice()

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, special: Any, beside: FitMetadata | None = None
    ) -> TrainingData:
        beside, choice = beside or FitMetadata(), self._chosen_objective()
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        declared = as_constraints(getattr(self, "constraints", None))
        codes = [*as_special(self.special).items(), *as_special(special).items()]
        unfilled = self._learn_columns(X, declared, codes)
        rows = self.schema_.impute(unfilled)
        protected = beside.protected_rows(self.schema_, declared, len(rows))
        self.constraints_ = resolve_all(declared, self.schema_, protected[1])
        labels = column_or_1d(y.astype(object) if isinstance(y, pd.Series) and y.hasnans else y, warn=True)
        check_consistent_length(rows, labels)
        weights = checked_weights(sample_weight, len(rows))
        known = ~pd.isna(labels)
        if not (known & (weights > 0)).any():
            raise InputError("No row has a target value. Supply some labelled rows.")
        known_labels = pd.Series(labels[known]).infer_objects()
        if known_labels.dtype.kind == "f" and np.isinf(known_labels).any():
            raise InputError("Input y contains infinity. Replace that target value, or leave it blank.")
        if choice.objective == "ordinal" and isinstance(order := getattr(y, "dtype", None), pd.CategoricalDtype):
            known_labels = known_labels.astype(order)
        if beside.exposure is not None:
            exposure = checked_exposure(beside.exposure, choice.objective in LOG_LINK, len(rows))
            known_labels, weights = pd.Series(as_numbers(known_labels) / exposure[known]), weights * exposure
        self.objective_, known_targets = self._encode_labels(known_labels, weights[known])
        targets = np.full((len(rows), known_targets.shape[1]), np.nan)
        targets[known] = known_targets
        as_given, ties = None if rows is unfilled else unfilled, beside.ties(known & (weights > 0))
        threshold = getattr(self, "threshold", None)
        data = TrainingData(rows, targets, weights, self.objective_, as_given, ties, *protected, threshold)
        self._accept(data := data.take(weights > 0))
        return data

    def join(self, whole: "ConstrainedEstimator", data: TrainingData) -> Self:
        """Become a part of another one, with its columns, its objective and, unless a baseline, its shapes."""
        for option in MEANING_OPTIONS:
            if getattr(self, option, None) not in (None, getattr(whole, option, None)):
                raise InputError(f"{self._name} has its own {option}, but is a part of another. Set it there.")
        self.__dict__.update({name: value for name, value in vars(whole).items() if name in _SHARED_WITH_PARTS})
        if self.objectives and (own := self._chosen_objective()).objective and own != whole._chosen_objective():
            raise InputError(f"{self._name} has the objective {own.objective}, but is a part of another. Set it there.")
        self.constraints_ = list(shape_constraints(whole.constraints_) if self.support else [])  # it keeps the others
        self._accept(data)
        return self

    def fit_part(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        """Fit an estimator that has joined another, on that one's rows or on some of them."""
        self._fit(data, rng, self._start_history(lambda _, record: report(record)))

    def _accept(self, data: TrainingData) -> None:
        if (name := self.objective_.name) and name not in self.objectives:
            raise UnsupportedError(f"{self._name} does not take the objective {name}. Use the method blend.")
        for constraint in self.constraints_:
            if self.support_of(constraint) == "unsupported":
                raise UnsupportedError(f"{self._name} cannot honour {constraint}. Use Moving Targets or SBR.")
            if isinstance(constraint, ShapeConstraint | Bounded) and self.objective_.n_outputs > 1:
                raise UnsupportedError(
                    f"{constraint} has no meaning for a target with {data.n_classes} classes: there is no single "
                    "output that could rise or fall. If the classes have an order, use the objective ordinal. "
                    "Otherwise merge them into two, or predict a number."
                )
            if isinstance(constraint, Slope | Bounded) and isinstance(self.objective_, Ordinal):
                raise UnsupportedError(f"{constraint} has no meaning for ordered classes. Predict a number.")
            if isinstance(constraint, PopulationConstraint):
                data.totals(constraint, self.schema_)
        require_users_units(self.constraints_, self.schema_, data)
        if any(isinstance(constraint, Bounded) for constraint in self.constraints_):
            guaranteed = [c for c in self.constraints_ if self.support_of(c) == "guaranteed"]
            slope_limits.check_bounds(self.constraints_, guaranteed, data)
        if self.limits_slopes:
            slope_limits.check_slopes(self.constraints_, self.schema_, self.objective_)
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
        return self._bounded(self.objective_.predictions(scores))

    def predict_rows(self, rows: Array) -> Array:
        """Numbers or probabilities, for what `rows_of` gives."""
        return self._bounded(self.objective_.predictions(self._scores(self._as_taken(rows))))

    def _bounded(self, predictions: Array) -> Array:
        return within_bounds(predictions, self.constraints_, classifies=self.objective_.classifies)

    @classmethod
    def _predicts_itself(cls, *also: str) -> bool:
        ours = [getattr(cls, name, None) for name in ("predict", "predict_proba", *also)]
        return any(method and not method.__module__.startswith(__package__) for method in ours)

    def frozen(self) -> FittedModel | None:
        """The fitted model as plain data, or None if a subclass predicts in a way of its own."""
        return None if self._predicts_itself("_scores", "_to_rows") else fitted_model(vars(self))

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        # A subclass with a constructor of its own has these as plain attributes, which scikit-learn would drop.
        for option in vars(self).keys() & MEANING_OPTIONS:
            vars(twin).setdefault(option, getattr(self, option))
        if hasattr(self, "schema_") and self.schema_.special and self.special is None:  # they were given to `fit`
            twin.special = self.schema_.special
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "constraints_" in state and "objective_" not in state:  # pickled by a release that had no objectives
            state["missed_bounds_"] = []
            if "classes_" in state:
                state["objective_"] = log_loss_for(len(state["classes_"]))
            else:
                state["objective_"] = SquaredError(state.pop("label_mean_"), state.pop("label_spread_"))
        if self.objectives:  # a pickle may be from before these options
            state = dict.fromkeys(vars(ObjectiveChoice()).keys() & self._get_param_names()) | state
        super().__setstate__(state)
        if "classes_" in state and "threshold" not in state:  # it was the origin's, up to model format 2
            vars(self).update({name: getattr(state.get("origin_"), name, None) for name in ("threshold", "favourable")})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class Regressor(RegressorMixin, ConstrainedEstimator):
    objective_kind: ClassVar[type[Objective]] = SquaredError

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        numbers, choice = as_numbers(labels), self._chosen_objective()
        if choice.problem == "classification":
            raise InputError(f"The objective {choice.objective} is for classes. Use the classifier that matches this.")
        objective = (
            self.objective_kind.fit(numbers, weights) if choice.is_plain else choice.for_numbers(numbers, weights)
        )
        return objective, objective.targets(numbers)

    @property
    def label_mean_(self) -> float:
        return float(self.objective_.labels(np.zeros((1, 1)))[0])

    @property
    def label_spread_(self) -> float:
        return self.objective_.unit

    def predict(self, X: Any, exposure: Any = None) -> Array:
        """Under a log link, the rate times the `exposure`, which is 1 by default. Several quantiles are columns."""
        return times_exposure(self._predictions(X), exposure, self.objective_)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """The share of the best constant's loss that the model removes: R², or D² under another objective."""
        if exposure is None and not getattr(getattr(self, "objective_", None), "name", None):
            return float(super().score(X, y, sample_weight))
        predictions, objective = self.predict(X), self.objective_
        exposure = times_exposure(np.ones(len(predictions)), exposure, objective)
        labels, weights = np.asarray(y, float) / exposure, checked_weights(sample_weight, len(exposure)) * exposure
        return objective.explained(predictions, labels, weights)


class Classifier(ClassMeaning, ClassifierMixin, ConstrainedEstimator):
    """With two classes, shape constraints bind the probability of `positive`, by default that of `classes_[1]`."""

    # The model always scores the positive class, while `classes_` is sorted, as scikit-learn's scorers assume.
    _positive_is_first = False

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        choice = self._chosen_objective()
        if choice.problem == "regression":
            raise InputError(f"The objective {choice.objective} is for numbers. Use the regressor that matches this.")
        is_ordered = choice.objective == "ordinal"
        if is_ordered:
            self.classes_, codes = ordered_classes(labels, self.order)
        else:
            check_classification_targets(labels.to_numpy())
            self.classes_, codes = np.unique(labels.to_numpy(), return_inverse=True)
        classes = self.classes_.tolist()
        if len(np.unique(codes[weights > 0])) < 2:
            only = classes[codes[weights > 0][0]]
            raise InputError(f"The target has only one class, {only!r}. Supply rows of at least two classes.")
        self._check_meaning(classes, is_ordered)
        self._positive_is_first = self.positive is not None and class_position(classes, self.positive, "positive") == 0
        if self._positive_is_first:
            codes = 1 - codes
        objective = Ordinal.fit(codes, weights) if is_ordered else log_loss_for(len(classes))
        return objective, objective.targets(codes)

    def _check_meaning(self, classes: list[Any], is_ordered: bool) -> None:
        check_threshold(self.threshold, len(classes))
        if self.favourable is not None:
            class_position(classes, self.favourable, "favourable")
        if self.order is not None and not is_ordered:
            raise InputError("order is for the classes of the objective ordinal. Choose that, or leave it out.")
        if self.positive is not None and (is_ordered or len(classes) != 2):
            raise InputError("positive is for a target of two classes that have no order. Leave it out.")

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        probabilities = self._predictions(X)
        return probabilities[:, ::-1] if self._positive_is_first else probabilities

    def predict(self, X: Any) -> Array:
        """The likeliest class or, with a `threshold`, the positive class from that probability on."""
        model = with_positive_last(self)
        return np.asarray(model.classes_[predicted_classes(model.predict_proba(X), self.threshold)])
