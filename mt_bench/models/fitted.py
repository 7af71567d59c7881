"""A model of ours, together with all that it needs to answer for a user's table."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.limits import within_bounds
from mt_bench.constraints.turning import turning_points
from mt_bench.errors import InputError
from mt_bench.models.base import Model, scores_of, states_of
from mt_bench.models.baseline import Baseline
from mt_bench.models.offset import Offset, WithOffset, checked_offsets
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

    The fields have the names of the estimator's attributes, and an ONNX export stores them under those. Any `offset`
    is the last column of its schema and of its rows, which it is not in the estimator's.
    """

    schema_: Schema
    constraints_: list[Constraint]
    objective_: Objective
    model_: Model
    by_name: bool
    origin_: Origin | None
    name: str = "the model"  # in messages
    offset: Offset | None = None
    baseline: Baseline | None = None

    def rows_of(self, X: Any, offset: Any = None) -> Array:
        """An `offset` that is given takes the place of any in X."""
        if self.offset is None and offset is not None:
            raise InputError(f"An offset was given, but {self.name} was fitted without one. Leave it out.")
        if self.offset and offset is None and not self._should_hold_offsets(X):
            offset = 0.0
        if offset is None:
            rows = read_rows(X, self.schema_, self.by_name, self.origin_, self.name)
        else:
            features = read_rows(X, Schema(self.schema_.columns[:-1]), self.by_name, self.origin_, self.name)
            rows = np.column_stack([features, checked_offsets(offset, len(features))])
        if self.offset:
            checked_offsets(rows[:, -1], len(rows))
        return rows

    def _should_hold_offsets(self, X: Any) -> bool:
        assert self.offset is not None
        if self.offset.is_in_table:
            return True
        return self.by_name and has_column_names(X) and self.offset.column.name in as_table(X).columns

    def with_offset(self, offset: Offset) -> Self:
        schema = self.schema_.beside(Schema((offset.column,)))
        return replace(self, schema_=schema, model_=WithOffset(self.model_, offset), offset=offset)

    def at_mean_offset(self) -> Self:
        """The model as it was trained, which takes no offset."""
        if not isinstance(self.model_, WithOffset):
            return self
        return replace(self, schema_=Schema(self.schema_.columns[:-1]), model_=self.model_.model, offset=None)

    def predict_rows(self, rows: Array) -> Array:
        """Numbers or probabilities, for unfilled rows."""
        scores = scores_of(self.model_, self.schema_, rows)
        predictions = self.objective_.predictions(scores)
        return within_bounds(predictions, self.constraints_, classifies=self.objective_.classifies)

    def predict(self, X: Any, exposure: Any = None, *, offset: Any = None) -> Array:
        return times_exposure(self.predict_rows(self.rows_of(X, offset)), exposure, self.objective_)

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
        "baseline": state.get("baseline_"),
    }
    fitted = FittedModel(**shared)
    if "classes_" in state:
        classes = state["classes_"][::-1] if state.get("_positive_is_first") else state["classes_"]
        fitted = FittedClassifier(
            **shared, classes_=classes, threshold=state.get("threshold"), favourable=state.get("favourable")
        )
    return fitted.with_offset(state["offset_"]) if state.get("offset_") else fitted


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
