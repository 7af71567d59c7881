"""Anyone's scikit-learn estimator as a method, which need not know about text columns, gaps or callbacks."""

import dataclasses
import inspect
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from mt_bench._utils import user_code
from mt_bench._utils.arrays import Array
from mt_bench.constraints import Bounded, Constraint, Decreasing, FairnessConstraint, Increasing, Ordered
from mt_bench.errors import UnsupportedError
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.learners import fit_weighted
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support, SupportTable, look_up
from mt_bench.estimators.table import Callback, Report, TableEstimator
from mt_bench.models.base import Encoded
from mt_bench.models.fitted import FittedModel, fitted_model
from mt_bench.models.learner import Learner
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.encoder import Encoder, Numbers
from mt_bench.schema.states import states_in
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import input_directions, order_flags, require_whole_ranges

# We cannot see into the class, so only the clipping of its predictions is guaranteed.
_BY_ARGUMENT: dict[str, SupportTable] = {
    "constraints": {Constraint: "encouraged"},
    "monotonic_cst": dict.fromkeys((Increasing, Decreasing, Ordered), "encouraged"),
}


def constraint_argument(kind: type) -> str | None:
    """The constructor's argument through which the class learns of the constraints."""
    return next((name for name in _BY_ARGUMENT if name in inspect.signature(kind).parameters), None)


def takes_protected(kind: Any) -> bool:
    """Whether its `fit` asks for the columns that fairness constraints name."""
    return bool(has_fit_parameter(kind, "protected"))


def support_table(kind: type) -> SupportTable:
    table = _BY_ARGUMENT.get(constraint_argument(kind) or "", {})
    if takes_protected(kind):
        table = {**table, FairnessConstraint: "encouraged"}
    return {**table, Bounded: "guaranteed"} if table else table


def blamed_on(kind: type, doing: str) -> AbstractContextManager[None]:
    """Report an exception as a fault of the file that defines the class."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return user_code.blamed_on(file or kind.__module__, doing)


@estimator_dataclass
class _Outside(ConstrainedEstimator):
    """`estimator` gets a table of numbers in the user's units, and the labels, with a class as its number.

    Parameters
    ----------
    estimator : estimator
        The other library's estimator, unfitted.

    Attributes
    ----------
    estimator_ : estimator
        Its fitted copy.
    """

    support: ClassVar[SupportTable] = {Constraint: "encouraged"}
    learns_states = True
    objectives = LOG_LINK  # it gets the rates, and is scored by their deviance

    estimator: Any = field(kw_only=False)
    constraints: Sequence[Constraint] | None = None
    objective: str | None = None
    tweedie_power: float | None = None

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__

    def support_of(self, constraint: Constraint) -> Support:
        return look_up(support_table(type(self.estimator)), type(constraint))

    def _check(self, data: TrainingData) -> None:
        hidden = self._hidden_columns(data)
        if hidden and not takes_protected(self.estimator):
            raise UnsupportedError(
                f"{self._name} is given the inputs alone, and so not {hidden[0]!r}. "
                "Give its fit an argument `protected`, or use mt or sbr."
            )
        if constraint_argument(type(self.estimator)) == "monotonic_cst":
            require_whole_ranges(self.constraints_, f"{self._name} is")

    @staticmethod
    def _hidden_columns(data: TrainingData) -> list[Any]:
        return [] if data.protected_schema is None else list(data.protected_schema.names)

    def _protected_table(self, data: TrainingData) -> pd.DataFrame:
        """The columns that the population constraints name, seen or hidden, with the user's own values."""
        schema = self.schema_.beside(data.protected_schema)
        rows = data.unfilled if data.protected is None else np.column_stack([data.unfilled, data.protected])
        named = [feature for constraint in self._populations for feature in constraint.features]
        positions = map(schema.position, [*named, *self._hidden_columns(data)])  # a rule may read a hidden one too
        return schema.to_table(rows).iloc[:, list(dict.fromkeys(positions))]

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        objective = data.objective
        numbers, constraint_parameters = self._inputs(data)
        labels = objective.labels(data.targets).astype(int if objective.classifies else float)
        inputs = numbers(data.unfilled)
        callback_errors: list[BaseException] = []

        def keep(fitted: Any) -> None:
            classes = np.asarray(getattr(fitted, "classes_", np.unique(labels)), int) if objective.classifies else None
            self.estimator_ = fitted
            self.model_ = Encoded(numbers, Learner(fitted, objective, classes, in_labels=True))

        def relay(current: Any, record: dict[str, float]) -> None:
            keep(current)
            try:
                report(record)
            except BaseException as error:
                callback_errors.append(error)
                raise

        offered: dict[str, Any] = {"callback": relay}
        if data.ties:
            offered |= data.ties.options
        if takes_protected(self.estimator):
            offered["protected"] = self._protected_table(data)
        try:
            with blamed_on(type(self.estimator), f"fails to fit {self._name}"):
                learner = clone(self.estimator).set_params(**constraint_parameters)
                accepted = {name: value for name, value in offered.items() if has_fit_parameter(learner, name)}
                fit_weighted(learner, inputs, labels, data.weights, rng, **accepted)
        except user_code.PlugInError:
            if callback_errors:  # the caller's callback ended the fit, which is no fault of the plug-in
                raise callback_errors[0] from None
            raise
        keep(learner)

    def _inputs(self, data: TrainingData) -> tuple[Numbers, dict[str, Any]]:
        """What the estimator sees of the rows, and the parameter that tells it the constraints in those terms."""
        schema = self.schema_
        constraints = self.constraints_
        takes_gaps = hasattr(self.estimator, "__sklearn_tags__") and get_tags(self.estimator).input_tags.allow_nan
        encoder = Encoder(schema, scaling="raw", states=states_in(schema, data.unfilled), keeps_gaps=takes_gaps)
        if not (constraints and constraint_argument(type(self.estimator))):
            return Numbers(encoder), {}
        if constraint_argument(type(self.estimator)) == "monotonic_cst":
            encoder = dataclasses.replace(encoder, flags=order_flags(schema, constraints))
            numbers = Numbers(encoder)
            return numbers, {"monotonic_cst": input_directions(encoder, constraints)[numbers.picked].tolist()}
        hidden = self._hidden_columns(data)
        features = [feature for constraint in constraints for feature in constraint.features]
        constrained = {schema.position(feature) for feature in features if feature not in hidden}
        return Numbers(encoder, tuple(sorted(constrained))), {"constraints": list(map(self._on_codes, constraints))}

    def _on_codes(self, constraint: Constraint) -> Constraint:
        """The estimator sees an ordered column's categories as their codes."""
        if not isinstance(constraint, Ordered):
            return constraint
        code = self.schema_[constraint.feature].code
        return dataclasses.replace(constraint, pairs=[(code(low), code(high)) for low, high in constraint.pairs])

    def _finish(self, data: TrainingData) -> None:
        """A plug-in is scored as it is."""

    def frozen(self) -> FittedModel:
        return fitted_model(vars(self))

    def _scores(self, rows: Array) -> Array:
        with blamed_on(type(self.estimator), f"fails to predict with {self._name}"):
            return super()._scores(rows)


@estimator_dataclass
class OutsideRegressor(Regressor, _Outside):
    """An outside regressor, behind our reading of tables."""


@estimator_dataclass
class OutsideClassifier(Classifier, _Outside):
    """An outside classifier, behind our reading of tables."""


@estimator_dataclass
class OutsideDensity(DensityMixin, TableEstimator):
    """An outside density estimator, behind our reading of tables.

    Parameters
    ----------
    estimator : estimator
        The other library's estimator, unfitted.

    Attributes
    ----------
    estimator_ : estimator
        Its fitted copy.
    numbers_ : Numbers
        What turns our rows into the table that it gets.
    """

    estimator: Any = field(kw_only=False)

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        unfilled = self._learn_columns(X, [])
        self._start_history(callback)
        self.numbers_ = Numbers(Encoder(self.schema_, scaling="raw"))
        with blamed_on(type(self.estimator), f"fails to fit {type(self.estimator).__name__}"):
            self.estimator_ = clone(self.estimator).fit(self.numbers_(self.schema_.impute(unfilled)))
        return self

    def score_samples(self, X: Any) -> Array:
        rows = self._filled_rows(X)
        return np.asarray(self.estimator_.score_samples(self.numbers_(rows)))


def problem_of(kind: type) -> str:
    """The kind of task that a class does, from what it offers. Its constructor may need arguments."""
    bases = {base.__name__ for base in kind.__mro__}
    if "ClassifierMixin" in bases:
        return "classification"
    if "RegressorMixin" in bases:
        return "regression"
    if hasattr(kind, "score_samples"):
        return "density"
    return "classification" if hasattr(kind, "predict_proba") else "regression"


WRAPPERS = {"regression": OutsideRegressor, "classification": OutsideClassifier, "density": OutsideDensity}
