"""A model together with all that it needs to answer for a user's table."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.limits import within_bounds
from mt_bench.errors import InputError
from mt_bench.models.base import Model, scores_of
from mt_bench.objectives import Objective
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.tables.plain import plain_rows


def read_rows(X: Any, schema: Schema, by_name: bool, origin: Any, reader: str) -> Array:
    """The unfilled rows of a table or an array, for the model that messages call `reader`."""
    table = as_table(X)
    if by_name and has_column_names(X):
        rows = plain_rows(table, schema, origin)
        if rows is not None:
            return rows
    else:
        if table.shape[1] != len(schema.columns):
            raise InputError(
                f"X has {table.shape[1]} features, but {reader} is expecting "
                f"{len(schema.columns)} features as input. Pass the columns that it was fitted on."
            )
        table = table.set_axis(schema.names, axis=1)
    return schema.to_rows(table if origin is None else origin.read(table, schema))


def checked_exposure(exposure: Any, objective_has_log_link: bool, n_rows: int) -> Array:
    if not objective_has_log_link:
        raise InputError("An exposure needs the objective poisson, gamma or tweedie. Choose one, or leave it out.")
    try:
        values = np.broadcast_to(np.asarray(exposure, dtype=float), n_rows)
    except (TypeError, ValueError):
        raise InputError(f"exposure must be one number, or one for each of the {n_rows} rows.") from None
    if len(wrong := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        raise InputError(
            f"Every exposure must be above 0, but position {wrong[0]} has {values[wrong[0]]:g}. Correct it."
        )
    return values


def times_exposure(rates: Array, exposure: Any, objective: Objective) -> Array:
    return rates if exposure is None else rates * checked_exposure(exposure, objective.has_log_link, len(rates))


@dataclass(frozen=True)
class FittedModel:
    """What a fitted estimator predicts with, under the estimator's names for it, and without scikit-learn."""

    schema_: Schema
    constraints_: list[Constraint]
    objective_: Objective
    model_: Model
    by_name: bool
    origin_: Any
    name: str = "the model"  # in messages

    def rows_of(self, X: Any) -> Array:
        return read_rows(X, self.schema_, self.by_name, self.origin_, self.name)

    def predict_rows(self, rows: Array) -> Array:
        """Numbers or probabilities, for unfilled rows."""
        scores = scores_of(self.model_, self.schema_, rows)
        return within_bounds(
            self.objective_.predictions(scores), self.constraints_, classifies=self.objective_.classifies
        )

    def predict(self, X: Any, exposure: Any = None) -> Array:
        return times_exposure(self.predict_rows(self.rows_of(X)), exposure, self.objective_)


@dataclass(frozen=True)
class FittedClassifier(FittedModel):
    classes_: Array = field(kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)
    favourable: Any = field(default=None, kw_only=True)

    def predict_proba(self, X: Any) -> Array:
        return super().predict(X)

    def predict(self, X: Any) -> Array:  # type: ignore[override]
        return np.asarray(self.classes_[predicted_classes(self.predict_proba(X), self.threshold)])


def fitted_model(state: Mapping[str, Any], name: str = "the model") -> FittedModel:
    """From the attributes of a fitted regressor or classifier."""
    shared: list[Any] = [state[key] for key in ("schema_", "constraints_", "objective_", "model_", "_by_name")]
    shared += [state.get("origin_"), name]
    if "classes_" not in state:
        return FittedModel(*shared)
    classes = state["classes_"][::-1] if state.get("_positive_is_first") else state["classes_"]
    decision: dict[str, Any] = {key: state.get(key) for key in ("threshold", "favourable")}
    return FittedClassifier(*shared, classes_=classes, **decision)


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
