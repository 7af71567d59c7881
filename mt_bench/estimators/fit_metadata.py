"""What an estimator is told about its rows beside their features and labels, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import population_constraints, rule_constraints
from mt_bench.constraints.rules.rows import RuleRows
from mt_bench.errors import InputError
from mt_bench.models.fitted import checked_exposure
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.schema.splitting import Ties

LEAST_GROUPS = 5


@dataclass(frozen=True)
class FitMetadata:
    """The keywords of `fit`, as they came."""

    sample_weight: Any = None
    exposure: Any = None
    groups: Any = None
    times: Any = None
    protected: Any = None
    special: Any = None
    offset: Any = None

    def ties(self, is_labelled: Array) -> Ties | None:
        """The groups or the times that the inner folds must follow."""
        if self.groups is not None and self.times is not None:
            raise InputError("The folds can follow groups or times, but not both. Give one.")
        is_time = self.groups is None
        name = "times" if is_time else "groups"
        given = self.times if is_time else self.groups
        if given is None:
            return None
        _require_length(name, np.shape(given), len(is_labelled))
        ties = Ties.of(given, is_time=is_time)
        if (ties.keys < 0).any():
            raise InputError(f"{name} has a gap at position {ties.keys.argmin()}. Give a value for each row.")
        if not is_time:
            n_groups = ties.take(is_labelled).count
            if n_groups < LEAST_GROUPS:
                raise InputError(
                    f"The labelled rows have {n_groups} group(s), and the folds need {LEAST_GROUPS}. Supply more."
                )
        return ties

    def protected_rows(
        self, inputs: Schema, constraints: Sequence[Constraint], n_rows: int
    ) -> tuple[Array, Schema] | tuple[None, None]:
        """The rows and the schema of the protected columns that a constraint names, and that are no inputs."""
        if self.protected is None:
            return None, None
        named = [feature for constraint in population_constraints(constraints) for feature in constraint.features]
        wanted = [name for name in dict.fromkeys(named) if name not in inputs.names]
        table = as_protected(self.protected, wanted, n_rows)
        if rule_constraints(constraints) and not set(wanted) & set(table.columns):
            return None, None  # a rule may read any of them
        if not set(named) & set(table.columns):
            raise InputError(
                f"No constraint names a column of protected, which has {list(table.columns)}. Add one, such as DIDI."
            )
        table = table[[name for name in table.columns if name in wanted]]
        schema = Schema.infer(table)
        return schema.to_rows(table), schema

    def rule_rows(self, X: Any, constraints: Sequence[Constraint], n_rows: int) -> RuleRows | None:
        """What the rules among `constraints` are shown, if there are any."""
        if not rule_constraints(constraints):
            return None
        protected = None
        if self.protected is not None:
            names = as_table(X).columns if has_column_names(X) else range(np.shape(X)[1])
            named = [feature for constraint in population_constraints(constraints) for feature in constraint.features]
            wanted = [name for name in dict.fromkeys(named) if name not in names]
            protected = as_protected(self.protected, wanted or ["protected"], n_rows)
        exposure = None if self.exposure is None else checked_exposure(self.exposure, True, n_rows)
        return RuleRows(X, np.arange(n_rows), protected, exposure)


def as_protected(given: Any, wanted: Sequence[Any], n_rows: int) -> pd.DataFrame:
    """A table, a mapping or one column. A column with no name is the one that is `wanted`."""
    given = _in_pandas(given)
    table = pd.DataFrame(given)
    _require_length("protected", (len(table),), n_rows)
    is_unnamed = not isinstance(given, pd.DataFrame | dict) and getattr(given, "name", None) is None
    if is_unnamed and table.shape[1] == len(wanted) == 1:
        return table.set_axis(list(wanted), axis=1)
    return table


def _in_pandas(given: Any) -> Any:
    """Convert a table or a column of polars or Arrow, and leave anything else as it is."""
    if has_column_names(given):
        return as_table(given)
    series = nw.from_native(given, pass_through=True, series_only=True)
    if isinstance(series, nw.Series) and not isinstance(given, pd.Series):
        return series.to_pandas().rename(series.name or None)
    return given


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=float)
    _require_length("sample_weight", weights.shape, n_rows)
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("Every sample weight must be finite and not negative, and they cannot all be zero.")
    return weights


def _require_length(name: str, shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise InputError(f"{name} has shape {shape}, but there are {n_rows} rows. Give one for each.")
