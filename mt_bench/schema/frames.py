"""Accepting any library's table, or an array."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd

from mt_bench.errors import InputError


def has_column_names(X: Any) -> bool:
    """Whether X is a table of pandas, polars, Arrow or the like. Such a table is read by name, never by position."""
    if isinstance(X, pd.DataFrame):
        return True
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def as_table(X: Any) -> pd.DataFrame:
    """X as a pandas DataFrame. The columns of an array are numbered."""
    if not has_column_names(X):
        from sklearn.utils import check_array  # it takes longer to import than a saved model takes to predict

        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).infer_objects()
    table = X if isinstance(X, pd.DataFrame) else _to_pandas(X)
    if 0 in table.shape:
        n_rows, n_columns = table.shape
        raise InputError(f"The table has {n_rows} rows and {n_columns} feature columns. It needs some of both.")
    return table


def _to_pandas(X: Any) -> pd.DataFrame:
    frame = nw.from_native(X)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame.to_pandas()
