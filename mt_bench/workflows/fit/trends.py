"""Noticing when the data plainly run against a declared direction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mt_bench.constraints import Constraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoding import encode, input_columns

_ROWS = 3000
_PLAIN_CORRELATION, _PLAIN_T = 0.1, 3.5  # large enough to matter, and too large for chance


def opposed_directions(
    X: pd.DataFrame, y: pd.Series, constraints: Sequence[Constraint], schema: Schema
) -> dict[Constraint, float]:
    """The Increasing and Decreasing constraints that the labels contradict, each with its partial rank correlation.

    A constraint holds all else equal, so the other features are first regressed out of the feature and the labels.
    """
    if not (directed := [constraint for constraint in constraints if isinstance(constraint, Monotonic)]):
        return {}
    picked = np.random.default_rng(0).permutation(np.flatnonzero(y.notna()))[:_ROWS]
    opposed: dict[Constraint, float] = {}
    rows, labels, sources = schema.to_rows(X.iloc[picked]), y.to_numpy(float)[picked], input_columns(schema)
    inputs = encode(schema, schema.impute(rows), dtype=float)
    for constraint in directed:
        at = schema.position(constraint.feature)
        inside = (rows[:, at] >= constraint.domain[0]) & (rows[:, at] <= constraint.domain[1])
        inside &= ~schema.columns[at].is_off_scale(rows[:, at])
        if (count := int(inside.sum())) < 10:
            continue
        others = inputs[inside][:, sources != at][:, : count // 5]
        controls = np.column_stack([np.ones(count), rankdata(others, axis=0) / count])
        ranks = rankdata(np.column_stack([rows[inside, at], labels[inside]]), axis=0)
        residuals = ranks - controls @ np.linalg.lstsq(controls, ranks)[0]
        if residuals.std(axis=0).min() < 1e-6:
            continue  # the other features explain all of it
        correlation = float(np.corrcoef(residuals.T)[0, 1])
        t = abs(correlation) * np.sqrt((count - controls.shape[1] - 1) / max(1 - correlation**2, 1e-12))
        if correlation * constraint.sign < -_PLAIN_CORRELATION and t > _PLAIN_T:
            opposed[constraint] = correlation
    return opposed
