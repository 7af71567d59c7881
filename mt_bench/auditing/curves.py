"""Response curves: the prediction along each constrained feature, all else held."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.subject import Subject
from mt_bench.constraints import Ordered, ShapeConstraint
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint


def response_curves(
    model: Any, X: Any, constraints: Any = None, *, n_rows: int = 20, n_points: int = 41, reference: Any = None
) -> pd.DataFrame:
    """A long table of `feature`, `row`, `value` and `prediction`, for `n_rows` evenly spaced rows of X."""
    subject = Subject(model, X, constraints, reference)
    anchors = np.unique(np.linspace(0, len(subject.table) - 1, n_rows).astype(int))
    grids = {}
    for constraint in (c for c in subject.constraints if isinstance(c, ShapeConstraint)):
        for which, feature in enumerate(constraint.features):
            column = subject.schema[feature]
            if isinstance(constraint, Ordered):
                grid = np.sort(constraint.codes(subject.schema))
            elif isinstance(constraint, TwoFeatureConstraint):
                grid = np.linspace(*constraint.range_of(which), n_points)
            elif isinstance(constraint, OneFeatureConstraint) and constraint.bounds:
                grid = np.linspace(*constraint.bounds, n_points)
                grid = np.unique(np.round(grid)) if constraint.whole else grid
            else:
                grid = np.linspace(column.low, column.high, n_points)
            grids[subject.schema.position(feature)] = grid
    curves = [pd.DataFrame(columns=["feature", "row", "value", "prediction"])] if not grids else []
    for position, grid in grids.items():
        column, values = subject.schema.columns[position], np.tile(grid, (len(anchors), 1))
        curve = {
            "feature": str(column.name),
            "row": np.repeat(anchors, len(grid)),
            "value": pd.Series(column.to_values(values.ravel())).astype(object),
            "prediction": subject.responses(anchors, {position: values}).ravel(),
        }
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)
