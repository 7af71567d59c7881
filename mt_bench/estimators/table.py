"""Reading a table's columns at fit time, and finding them again at predict time."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import infer_schema
from mt_bench.models.base import states_of
from mt_bench.models.fitted import read_rows
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.tables.conforming import Origin

Callback = Callable[[Any, dict[str, float]], None]
Report = Callable[[dict[str, float]], None]


class TableEstimator(BaseEstimator):
    """An estimator that remembers its columns in `schema_` and finds them by name at predict time.

    One that was fitted on a file has `origin_`, and reads new rows as that file's were read. So does a clone of it.
    """

    model_: Any  # one of the kinds in `mt_bench.models`
    _unsaved: ClassVar[tuple[str, ...]] = ()  # fitted attributes that tell too much about the training rows
    _cloned_reading: tuple[Origin, Schema] | None = None

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if self._reading is not None:
            twin._cloned_reading = self._reading
        return twin

    @property
    def _reading(self) -> tuple[Origin, Schema] | None:
        """How the file behind this estimator was read, and the kinds of its columns."""
        origin = getattr(self, "origin_", None)
        return self._cloned_reading if origin is None else (origin, self.schema_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "history_" in state and "model_" not in state:
            with suppress(KeyError):  # its fit was cut short before it had learnt anything
                if (model := self._released_model(state)) is not None:
                    state["model_"] = model
        super().__setstate__(state)

    def saved_parameters(self) -> dict[str, Any]:
        """The options, as a model file holds them."""
        return dict(self.get_params(deep=False))

    def _released_model(self, state: dict[str, Any]) -> Any:
        """`model_`, from the attributes that model format 1 pickled in its place. It takes them out of `state`."""

    def _learn_columns(self, X: Any, constraints: list[Constraint], special: Any = None) -> Array:
        """Describe the columns of X, and return its unfilled rows."""
        table = self._read_as_before(as_table(X))
        self.schema_: Schema = infer_schema(table, constraints, special)
        self.n_features_in_ = table.shape[1]
        self._by_name = has_column_names(X)
        if all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.asarray(table.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self.schema_.to_rows(table)

    def _read_as_before(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table that shares columns with the file of an earlier fit has that file's missing marks and categories."""
        reading = self._reading
        vars(self).pop("origin_", None)
        if reading is None:
            return table
        origin, schema = reading
        shared = Schema(tuple(column for column in schema.columns if column.name in table.columns))
        if not shared.columns:
            return table
        self.origin_ = origin
        return origin.read_for_training(table, shared)

    def rows_of(self, X: Any) -> Array:
        """X as the one matrix of numbers that `schema_` describes, with its gaps."""
        check_is_fitted(self, "schema_")
        return read_rows(X, self.schema_, self._by_name, getattr(self, "origin_", None), type(self).__name__)

    def _to_rows(self, X: Any) -> Array:
        return self._as_taken(self.rows_of(X))

    def _as_taken(self, rows: Array) -> Array:
        return rows if states_of(getattr(self, "model_", None)) else self.schema_.impute(rows)

    def _start_history(self, callback: Callback | None) -> Report:
        self.history_: list[dict[str, float]] = []

        def report(record: dict[str, float]) -> None:
            self.history_.append({"step": len(self.history_), **record})
            if callback is not None:
                callback(self, self.history_[-1])

        return report

    def _new_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(getattr(self, "random_state", 0)).randint(2**31))
