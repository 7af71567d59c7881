"""Asking any model about rows, in the form in which its user gave them."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from scipy import sparse

from mt_bench.auditing.importers.adapters import reader_of
from mt_bench.auditing.importers.base import first_line
from mt_bench.errors import InputError, ServiceError
from mt_bench.models.predictor import Predictor
from mt_bench.schema.frames import as_table, has_column_names

_MOST_SPARSE_CELLS = 20_000_000


def dense_table(X: Any) -> pd.DataFrame:
    """As `as_table`, but a sparse matrix is accepted too, with 0 in the cells that it leaves out."""
    if not sparse.issparse(X):
        return as_table(X)
    n_rows, n_columns = X.shape
    if n_rows * n_columns > _MOST_SPARSE_CELLS:
        raise InputError(
            f"The sparse matrix has {n_rows:,} rows of {n_columns:,} columns, which is too many to audit. "
            f"Give a sample of at most {max(_MOST_SPARSE_CELLS // n_columns, 1):,} rows, still sparse."
        )
    return as_table(X.toarray())


class Asker:
    """Hands a pandas table to a model as X came: as an array, a sparse matrix, or a table of X's library."""

    def __init__(self, predictor: Predictor, X: Any) -> None:
        self._predictor = predictor
        self._is_ours = predictor.schema is not None
        self.is_sparse = sparse.issparse(X)
        self.is_named = has_column_names(X)
        # A model that we can see into takes pandas, whatever it was fitted on.
        takes_pandas = self._is_ours or reader_of(predictor) is not None
        is_other_library = self.is_named and not isinstance(X, pd.DataFrame)
        self._example = nw.from_native(X) if is_other_library and not takes_pandas else None

    def __call__(self, table: pd.DataFrame) -> Any:
        rows = self._in_users_form(table)
        if self._is_ours:
            return self._predictor.outputs(rows)
        try:
            return self._predictor.outputs(rows)
        except (InputError, ServiceError, MemoryError):
            raise
        except Exception as error:  # another library's model may raise anything
            raise InputError(
                f"The model refuses the rows ({first_line(error)}). Give a fitted model, and rows as in its training."
            ) from error

    def _in_users_form(self, table: pd.DataFrame) -> Any:
        if self.is_sparse and not self._is_ours:
            return sparse.csr_matrix(table.to_numpy(float))
        if not self.is_named:
            return table.to_numpy()
        table = self._predictor.in_training_order(table)
        return table if self._example is None else self._in_users_library(table)

    def _in_users_library(self, table: pd.DataFrame) -> Any:
        assert self._example is not None
        arrow = nw.from_native(table.reset_index(drop=True)).to_arrow()
        frame = nw.from_arrow(arrow, backend=self._example.implementation)
        types = self._example.collect_schema()
        # Numbers keep their type, as a probe may lie between two whole ones.
        changed = [name for name in frame.columns if frame.schema[name] != types[name] and not types[name].is_numeric()]
        return frame.with_columns(nw.col(name).cast(types[name]) for name in changed).to_native()
