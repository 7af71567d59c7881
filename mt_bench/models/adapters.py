"""Making a `Predictor` of any model. This is where a model's attributes are probed, so that no later code has to.

The adapters that need other libraries are `ExportedModel`, `LibraryModel` and `RawModel` in `auditing.importers`, and
`_Pyfunc` in `tracking.models`.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.errors import InputError
from mt_bench.models.base import states_of
from mt_bench.models.fitted import FittedModel, with_positive_last
from mt_bench.models.predictor import Predictor
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Schema
from mt_bench.schema.states import States
from mt_bench.tables.conforming import Origin

_PREDICTING_METHODS = ("predict", "predict_proba", "predict_rows", "rows_of")


def as_predictor(model: Any) -> Predictor:
    """The adapter for an estimator, a function or anything else that predicts. A `Predictor` stays as it is."""
    if isinstance(model, Predictor):
        return model
    if callable(getattr(model, "predict_proba", None) or getattr(model, "predict", None)):
        is_ours = isinstance(getattr(model, "schema_", None), Schema)
        return _adapt_our_estimator(model) if is_ours else ForeignModel(model)
    if callable(model):
        return PlainFunction(model)
    raise InputError(f"A {type(model).__name__} does not predict. Give a fitted model, or a function.")


def _adapt_our_estimator(estimator: Any) -> Predictor:
    if vars(estimator).get("offset_") and not _has_replaced_methods(estimator):
        with_offset: FittedModel = estimator._predictor()  # only this predictor has the offset as a column
        return with_offset
    frozen: FittedModel | None = estimator.frozen() if _predicts_as_we_do(estimator) else None
    if frozen is None:
        return CustomEstimator(estimator, provable=None)
    fitted: FittedModel = estimator._predictor()
    # The two differ around a plug-in, whose errors the estimator explains.
    return fitted if fitted.model_ is frozen.model_ else CustomEstimator(estimator, provable=frozen)


def _predicts_as_we_do(estimator: Any) -> bool:
    # The class is asked, since a wrapper may pass on the attributes of an estimator inside it.
    if not hasattr(type(estimator), "frozen") or not hasattr(estimator, "model_"):
        return False
    return not _has_replaced_methods(estimator)


def _has_replaced_methods(estimator: Any) -> bool:
    """Our base classes define each of these methods once, so a second definition is someone's replacement."""
    namespaces = [vars(estimator), *map(vars, type(estimator).__mro__)]
    return any(sum(name in namespace for namespace in namespaces) > 1 for name in _PREDICTING_METHODS)


class ForeignModel(Predictor):
    """An object with `predict` or `predict_proba`, described by whichever of the usual attributes it has."""

    classifies: bool = False
    classes: Array = np.zeros(0)
    constraints: Sequence[Constraint] | None = None
    origin: Origin | None = None
    input_names: Sequence[Any] = ()
    special: Mapping[Any, Any] = {}

    def __init__(self, model: Any) -> None:
        self.model = model
        self.classifies = hasattr(model, "predict_proba")
        self.constraints = getattr(model, "constraints_", None)
        self.origin = getattr(model, "origin_", None)
        self.input_names = list(getattr(model, "feature_names_in_", ()))
        self.favourable = getattr(model, "favourable", None)

        classes = getattr(model, "classes_", None)
        if classes is not None:
            # A classifier of several labels has a list of arrays, whose lengths may differ.
            self.classes = np.asarray(classes, dtype=object if isinstance(classes, list) else None)

        # Another library's attribute of this name may hold a word, such as scikit-learn's "auto".
        threshold = getattr(model, "threshold", None)
        if isinstance(threshold, Real) and len(self.classes) == 2:
            self.threshold = float(threshold)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)

    def outputs(self, X: Any) -> Any:
        return self.model.predict_proba(X) if self.classifies else self.predict(X)

    def in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """scikit-learn's estimators refuse any other order."""
        if self.input_names and set(self.input_names) <= set(table.columns):
            return table[list(self.input_names)]
        return table


class PlainFunction(ForeignModel):
    """A function from rows to numbers."""

    def predict(self, X: Any) -> Any:
        return self.model(X)


class CustomEstimator(ForeignModel):
    """An estimator of ours that a subclass, a wrapper or a plug-in has given its own way to predict."""

    schema: Schema = Schema(())
    objective: Objective | None = None
    states: Sequence[States] = ()
    provable: FittedModel | None = None

    def __init__(self, estimator: Any, provable: FittedModel | None) -> None:
        super().__init__(with_positive_last(estimator))
        self.schema = estimator.schema_
        self.input_names = self.schema.names
        self.special = self.schema.special
        self.objective = getattr(estimator, "objective_", None)
        self.states = states_of(getattr(estimator, "model_", None))
        self.provable = provable
        self.baseline = getattr(estimator, "baseline_", None)

    def rows_of(self, X: Any) -> Array:
        return np.asarray(self.model.rows_of(X))

    def predict_rows(self, rows: Array) -> Array:
        return np.asarray(self.model.predict_rows(rows))

    def predict_amounts(self, X: Any, exposure: Any) -> Any:
        return self.model.predict(X, exposure=exposure)

    def in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        return table
