"""Reading a table's columns at fit time, and finding them again at predict time."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import infer_schema
from mt_bench.models.fitted import read_rows
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.tables.conforming import Origin
from mt_bench.training.stopping import IS_KEPT

Callback = Callable[[Any, dict[str, float]], None]  # the user's: it gets the estimator and an entry of its history
Report = Callable[[dict[str, float]], None]  # a method calls it after each step, once `model_` can predict


class TableEstimator(BaseEstimator):
    """An estimator that remembers its columns, and finds them by name at predict time.

    Attributes
    ----------
    model_ : Model
        The fitted model as arrays, which is what a model file holds.
    history_ : list of dict
        The figures of each iteration, epoch or member, with its number as "step".
    kept_iteration_ : int
        For a method that goes back to its best step, the number of that step in `history_`.
    schema_ : Schema
        Each column's kind, range, categories and special codes, as training showed them.
    origin_ : Origin or None
        How the file behind a model of `mt_bench.fit` was read. The model and its clones read new rows in that way.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : ndarray of str
        Their names, if all of them are text.
    """

    model_: Any
    origin_: Origin | None = None
    _unsaved: ClassVar[tuple[str, ...]] = ()  # fitted attributes that tell too much about the training rows
    _cloned_reading: tuple[Origin, Schema] | None = None

    def rows_of(self, X: Any) -> Array:
        """Convert a table to the one matrix of numbers that `schema_` describes.

        Parameters
        ----------
        X : table or array
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            A category is its code, a date is days since 1970, and a gap is NaN.
        """
        check_is_fitted(self, "schema_")
        return read_rows(X, self.schema_, self._by_name, self.origin_, type(self).__name__)

    def saved_parameters(self) -> dict[str, Any]:
        """Give the options as a model file holds them.

        Returns
        -------
        dict
            Each parameter's value, by its name.
        """
        return dict(self.get_params(deep=False))

    def _filled_rows(self, X: Any) -> Array:
        rows = self.rows_of(X)
        return self.schema_.impute(rows)

    def _learn_columns(self, X: Any, constraints: list[Constraint], special: Any = None) -> Array:
        """Describe the columns of X, and return its unfilled rows."""
        table = self._read_as_before(as_table(X))
        self.schema_: Schema = infer_schema(table, constraints, special)
        self.n_features_in_ = table.shape[1]
        self._by_name = has_column_names(X)
        if all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.asarray(table.columns, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        return self.schema_.to_rows(table)

    def _read_as_before(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table that shares columns with the file of an earlier fit has that file's missing marks and categories."""
        reading = self._reading
        self.__dict__.pop("origin_", None)
        if reading is None:
            return table
        origin, schema = reading
        shared = Schema(tuple(column for column in schema.columns if column.name in table.columns))
        if not shared.columns:
            return table
        self.origin_ = origin
        return origin.read_for_training(table, shared)

    @property
    def _reading(self) -> tuple[Origin, Schema] | None:
        """How the file behind this estimator was read, and the kinds of its columns."""
        if self.origin_ is None:
            return self._cloned_reading
        return self.origin_, self.schema_

    def _start_history(self, callback: Callback | None) -> Report:
        self.history_: list[dict[str, float]] = []
        self.__dict__.pop("kept_iteration_", None)

        def report(figures: dict[str, float]) -> None:
            record = {"step": len(self.history_), **figures}
            if record.pop(IS_KEPT, False):
                self.kept_iteration_: int = len(self.history_)
            self.history_.append(record)
            if callback is not None:
                callback(self, self.history_[-1])

        return report

    def _new_rng(self) -> np.random.Generator:
        seed = getattr(self, "random_state", 0)  # a method that draws nothing has no such option
        return np.random.default_rng(check_random_state(seed).randint(2**31))

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if self._reading is not None:
            twin._cloned_reading = self._reading
        return twin
