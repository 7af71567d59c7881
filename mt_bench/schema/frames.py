"""Accepting a DataFrame or an array."""

from typing import Any

import pandas as pd

from mt_bench.errors import InputError


def as_table(X: Any) -> pd.DataFrame:
    """A DataFrame as it is; anything else as a DataFrame whose columns are numbered."""
    if not isinstance(X, pd.DataFrame):
        from sklearn.utils import check_array  # it takes longer to import than a saved model takes to predict

        return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).infer_objects()
    if 0 in X.shape:
        raise InputError(f"The table has {X.shape[0]} rows and {X.shape[1]} feature columns. It needs some of both.")
    return X
