"""A predictor and the rows that it is examined on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, Ordered
from mt_bench.constraints.checks import as_constraints, infer_schema
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.tables.frames import as_table
from mt_bench.tables.schema import Schema


class Subject:
    """Ranges and categories come from `reference` if given, else from an mt-bench model's training rows, else X."""

    def __init__(self, model: Any, X: Any, constraints: Any = None, reference: Any = None) -> None:
        declared = as_constraints(getattr(model, "constraints_", None) if constraints is None else constraints)
        if constraints is None and not hasattr(model, "constraints_"):
            raise InputError("This model does not carry its constraints. Pass the constraints to audit.")
        self.model, self.table, self._wants_table = model, as_table(X), isinstance(X, pd.DataFrame)
        self.schema = self._choose_schema(declared, reference)
        self.constraints: list[Constraint] = [constraint.resolve(self.schema) for constraint in declared]
        self.rows = self.schema.impute(self.schema.to_rows(self.table))
        self.is_classifier = hasattr(model, "predict_proba")

    def _choose_schema(self, declared: list[Constraint], reference: Any) -> Schema:
        own = getattr(self.model, "schema_", None)
        if reference is None and isinstance(own, Schema):
            if not self._wants_table and self.table.shape[1] == len(own.names):
                self.table = self.table.set_axis(own.names, axis=1)
            orders_fit = all(own[c.feature].kind == "category" for c in declared if isinstance(c, Ordered))
            if orders_fit and set(own.names) <= set(self.table.columns):
                return own
        return infer_schema(self.table if reference is None else as_table(reference), declared)

    def outputs(self, table: pd.DataFrame) -> Array:
        """One column of predictions, or a column of probabilities for each class."""
        predict = self.model.predict_proba if self.is_classifier else getattr(self.model, "predict", self.model)
        answer = predict(table if self._wants_table else table.to_numpy())
        try:
            outputs = np.asarray(answer, dtype=float).reshape(len(table), -1)
        except (TypeError, ValueError):
            raise InputError("The model answers with labels. An audit needs numbers or probabilities.") from None
        if not np.isfinite(outputs).all():
            raise InputError("The model predicted NaN or infinity, so it cannot be audited. Check it on these rows.")
        return outputs

    def responses(self, anchors: Array, values: Mapping[int, Array], *, logit: bool = False) -> Array:
        """The single output, (n, k), at k variants of each anchor: column position -> (n, k) values."""
        shape = next(iter(values.values())).shape
        probes = self.table.iloc[np.repeat(anchors, shape[1])].reset_index(drop=True)
        for position, numbers in values.items():
            column = self.schema.columns[position]
            probes[column.name] = _like(column.to_values(numbers.ravel()), self.table[column.name])
        outputs = self.outputs(probes)
        if outputs.shape[1] > 1 + self.is_classifier:
            raise UnsupportedError("A shape constraint needs one output, but this model has more than two classes.")
        if logit and self.is_classifier:
            return np.diff(np.log(np.maximum(outputs, 1e-300)), axis=1).reshape(shape)
        return outputs[:, -1].reshape(shape)


def _like(values: Any, original: pd.Series) -> Any:
    """Keep the column's dtype where that loses nothing, as a model with a strict signature expects."""
    if isinstance(values, pd.Categorical):
        if isinstance(original.dtype, pd.CategoricalDtype):
            return values.set_categories(original.cat.categories.union(values.categories, sort=False))
        return np.asarray(values)
    is_whole = original.dtype.kind in "ib" and values.dtype.kind == "f"
    if is_whole and isinstance(original.dtype, np.dtype) and np.array_equal(values, values.astype(original.dtype)):
        return values.astype(original.dtype)
    return values
