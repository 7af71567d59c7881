"""The rows that a rule's function is shown."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.schema.frames import as_table, has_column_names


@dataclass(frozen=True)
class RuleRows:
    """Some `positions` of the user's X. `protected` and `exposure` have an entry for each row of the whole X."""

    X: Any
    positions: Array
    protected: pd.DataFrame | None = None
    exposure: Array | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, index: Array) -> "RuleRows":
        return replace(self, positions=self.positions[index])

    @property
    def exposures(self) -> Array:
        """What each row's rate is multiplied by."""
        return np.ones(len(self)) if self.exposure is None else self.exposure[self.positions]

    def table(self) -> Any:
        """A table of the kind that the user gave. It is a copy, so a function may change it."""
        if isinstance(self.X, pd.DataFrame):
            return self._in_pandas(self.X)
        if has_column_names(self.X):
            return self._in_other_library()
        if sparse.issparse(self.X):
            return self.X.tocsr()[self.positions]
        if self.protected is not None:  # an array has no place for named columns
            return self._in_pandas(as_table(self.X))
        return (self.X if isinstance(self.X, np.ndarray) else as_table(self.X).to_numpy())[self.positions]

    def _in_pandas(self, whole: pd.DataFrame) -> pd.DataFrame:
        table = whole.iloc[self.positions].copy()
        for name, column in self._protected_beside(list(table.columns)).items():
            table[name] = column.array  # by position, whatever its index
        return table

    def _in_other_library(self) -> Any:
        frame = nw.from_native(self.X)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        frame = frame[self.positions.tolist()]
        for name, column in self._protected_beside(frame.columns).items():
            values = column.astype(object).where(column.notna(), None).tolist()
            frame = frame.with_columns(nw.new_series(str(name), values, backend=frame.implementation))
        return frame.to_native()

    def _protected_beside(self, names: list[Any]) -> dict[Any, pd.Series]:
        if self.protected is None:
            return {}
        return {name: column.iloc[self.positions] for name, column in self.protected.items() if name not in names}
