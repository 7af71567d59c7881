"""Noticing when the data plainly run against a declared direction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoding import encode, input_columns

_MOST_ROWS = 3000
_FEWEST_ROWS = 10
_CLEAR_CORRELATION = 0.1  # large enough to matter
_CLEAR_T_STATISTIC = 3.5  # and too large for chance


def opposed_directions(
    X: pd.DataFrame, y: pd.Series, constraints: Sequence[Constraint], schema: Schema
) -> dict[Constraint, float]:
    """The Increasing and Decreasing constraints that the labels contradict, each with its partial rank correlation.

    A constraint holds all else equal, so the other features are first regressed out of the feature and the labels.
    """
    directions = [constraint for constraint in constraints if isinstance(constraint, Monotonic)]
    if not directions:
        return {}
    sample = np.random.default_rng(0).permutation(np.flatnonzero(y.notna()))[:_MOST_ROWS]
    rows = schema.to_rows(X.iloc[sample])
    labels = y.to_numpy(float)[sample]
    inputs = encode(schema, schema.impute(rows), dtype=float)
    column_of_input = input_columns(schema)

    opposed: dict[Constraint, float] = {}
    for constraint in directions:
        position = schema.position(constraint.feature)
        values = rows[:, position]
        low, high = constraint.domain
        applies = (values >= low) & (values <= high) & ~schema.columns[position].is_off_scale(values)
        if applies.sum() < _FEWEST_ROWS:
            continue
        other_inputs = inputs[applies][:, column_of_input != position]
        correlation, t_statistic = _partial_rank_correlation(values[applies], labels[applies], other_inputs)
        if correlation * constraint.sign < -_CLEAR_CORRELATION and t_statistic > _CLEAR_T_STATISTIC:
            opposed[constraint] = correlation
    return opposed


def _partial_rank_correlation(values: Array, labels: Array, other_inputs: Array) -> tuple[float, float]:
    """The correlation and the size of its t statistic. Both are 0 where the other inputs leave nothing to explain."""
    n_rows = len(values)
    other_inputs = other_inputs[:, : n_rows // 5]  # five rows for each coefficient
    controls = np.column_stack([np.ones(n_rows), rankdata(other_inputs, axis=0) / n_rows])
    ranks = rankdata(np.column_stack([values, labels]), axis=0)
    residuals = ranks - controls @ np.linalg.lstsq(controls, ranks)[0]
    if residuals.std(axis=0).min() < 1e-6:
        return 0.0, 0.0
    correlation = float(np.corrcoef(residuals.T)[0, 1])
    degrees_of_freedom = n_rows - controls.shape[1] - 1
    t_statistic = abs(correlation) * np.sqrt(degrees_of_freedom / max(1 - correlation**2, 1e-12))
    return correlation, float(t_statistic)
