"""A model of ours, together with all that it needs to answer for a user's table."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.limits import within_bounds
from mt_bench.constraints.turning import turning_points
from mt_bench.errors import InputError
from mt_bench.models.base import Model, scores_of, states_of
from mt_bench.models.predictor import NEEDS_LOG_LINK, Predictor
from mt_bench.models.random_classifiers import RandomClassifier
from mt_bench.objectives import Objective
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.schema.states import States
from mt_bench.tables.conforming import Origin
from mt_bench.tables.plain import plain_rows


def read_rows(X: Any, schema: Schema, by_name: bool, origin: Origin | None, model_name: str) -> Array:
    """The unfilled rows of a table or an array."""
    table = as_table(X)
    if by_name and has_column_names(X):
        rows = plain_rows(table, schema, origin)
        if rows is not None:
            return rows
    else:
        if table.shape[1] != len(schema.columns):
            raise InputError(
                f"X has {table.shape[1]} features, but {model_name} is expecting "
                f"{len(schema.columns)} features as input. Pass the columns that it was fitted on."
            )
        table = table.set_axis(schema.names, axis=1)
    if origin is not None:
        table = origin.read(table, schema)
    return schema.to_rows(table)


def checked_exposure(exposure: Any, objective_has_log_link: bool, n_rows: int) -> Array:
    """One number above 0 for each row."""
    if not objective_has_log_link:
        raise InputError(NEEDS_LOG_LINK)
    try:
        values = np.broadcast_to(np.asarray(exposure, dtype=float), n_rows)
    except (TypeError, ValueError):
        raise InputError(f"exposure must be one number, or one for each of the {n_rows} rows.") from None
    wrong = np.flatnonzero(~(np.isfinite(values) & (values > 0)))
    if len(wrong):
        first = wrong[0]
        raise InputError(f"Every exposure must be above 0, but position {first} has {values[first]:g}. Correct it.")
    return values


def times_exposure(rates: Array, exposure: Any, objective: Objective) -> Array:
    if exposure is None:
        return rates
    return rates * checked_exposure(exposure, objective.has_log_link, len(rates))


@dataclass(frozen=True)
class FittedModel(Predictor):
    """The `Predictor` of our estimators and of their files. It needs no scikit-learn.

    The fields have the names of the estimator's attributes, and an ONNX export stores them under those.
    """

    schema_: Schema
    constraints_: list[Constraint]
    objective_: Objective
    model_: Model
    by_name: bool
    origin_: Origin | None
    name: str = "the model"  # in messages

    def rows_of(self, X: Any) -> Array:
        return read_rows(X, self.schema_, self.by_name, self.origin_, self.name)

    def predict_rows(self, rows: Array) -> Array:
        """Numbers or probabilities, for unfilled rows."""
        scores = scores_of(self.model_, self.schema_, rows)
        predictions = self.objective_.predictions(scores)
        return within_bounds(predictions, self.constraints_, classifies=self.objective_.classifies)

    def predict(self, X: Any, exposure: Any = None) -> Array:
        return times_exposure(self.predict_rows(self.rows_of(X)), exposure, self.objective_)

    def predict_amounts(self, X: Any, exposure: Any) -> Array:
        return self.predict(X, exposure)

    @property
    def turning_points_(self) -> dict[Hashable, Any]:
        return turning_points(self.constraints_, self.schema_)

    @property
    def objective(self) -> Objective:
        return self.objective_

    @property
    def constraints(self) -> list[Constraint]:
        return self.constraints_

    @property
    def schema(self) -> Schema:
        return self.schema_

    @property
    def origin(self) -> Origin | None:
        return self.origin_

    @property
    def states(self) -> Sequence[States]:
        return states_of(self.model_)

    @property
    def provable(self) -> "FittedModel | None":
        # A subclass, such as that of an ONNX export, predicts in a way of its own.
        return self if type(self) in (FittedModel, FittedClassifier) else None


@dataclass(frozen=True)
class FittedClassifier(FittedModel):
    """Of two classes, the positive one is the second, even where the estimator lists it first."""

    classes_: Array = field(kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)
    favourable: Any = field(default=None, kw_only=True)

    def predict_proba(self, X: Any) -> Array:
        return super().predict(X)

    def predict(self, X: Any) -> Array:  # type: ignore[override]
        return self.predict_classes(X, self.predict_proba(X))

    def outputs(self, X: Any) -> Array:
        return self.predict_proba(X)

    def predict_classes(self, X: Any, probabilities: Array) -> Array:
        return np.asarray(self.classes_[predicted_classes(probabilities, self.threshold)])

    @property
    def classifies(self) -> bool:
        return True

    @property
    def randomises(self) -> bool:
        return isinstance(self.model_, RandomClassifier)

    @property
    def classes(self) -> Array:
        return self.classes_


def fitted_model(state: Mapping[str, Any], name: str = "the model") -> FittedModel:
    """From the attributes of a fitted regressor or classifier."""
    shared: dict[str, Any] = {
        "schema_": state["schema_"],
        "constraints_": state["constraints_"],
        "objective_": state["objective_"],
        "model_": state["model_"],
        "by_name": state["_by_name"],
        "origin_": state.get("origin_"),
        "name": name,
    }
    if "classes_" not in state:
        return FittedModel(**shared)
    classes = state["classes_"][::-1] if state.get("_positive_is_first") else state["classes_"]
    return FittedClassifier(
        **shared, classes_=classes, threshold=state.get("threshold"), favourable=state.get("favourable")
    )


def with_positive_last(model: Any) -> Any:
    """Any model, with the class that its constraints bind as the second of its two.

    scikit-learn's scorers need a classifier's classes sorted, so the positive class of one of ours may come first.
    """
    if not getattr(model, "_positive_is_first", False):
        return model
    view = copy.copy(model)
    view.classes_ = model.classes_[::-1]
    view._positive_is_first = False
    return view
