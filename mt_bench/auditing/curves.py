"""Response curves: the prediction along each constrained feature, with the other features fixed."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words
from mt_bench.auditing.probes.coverage import Coverage
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Ordered, ShapeConstraint
from mt_bench.constraints.base import Bounds, OneFeatureConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.interactions import TwoFeatureConstraint

N_POINTS = 41
_VISIBLE = 0.1  # the least share of a plot's width in which a curve can be read


def response_curves(
    model: Any,
    X: Any,
    constraints: Any = None,
    *,
    n_rows: int = 20,
    n_points: int = N_POINTS,
    reference: Any = None,
    zoom: bool = False,
    special: Any = None,
    output: str | None = None,
) -> pd.DataFrame:
    """A long table of `feature`, `row`, `value` and `prediction`, for `n_rows` evenly spaced rows of X.

    `row` is a position in X.
    `n_points` values are spread over each range. Where the data do not fill it evenly, as many more follow the data.
    `zoom` leaves out stray values that would squeeze all the others into a corner of a plot. Of several outputs, it
    takes the one that `output` names, or else the middle one.
    """
    target = AuditTarget(model, X, constraints, reference, special)
    if output:
        target = target.of_output(output)
    anchors = np.unique(np.linspace(0, len(target.table) - 1, n_rows).astype(int))
    grids = constrained_grids(target, n_points, zoom)
    if not grids:
        return pd.DataFrame(columns=["feature", "row", "value", "prediction"])
    curves = []
    for position, grid in grids.items():
        column = target.schema.columns[position]
        values = np.tile(grid, (len(anchors), 1))
        curve = {
            "feature": str(column.name),
            "row": np.repeat(anchors, len(grid)),
            "value": pd.Series(column.to_values(values.ravel())).astype(object),
            "prediction": target.responses(anchors, {position: values}).ravel(),
        }
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)


def constrained_grids(target: AuditTarget, n_points: int, zoom: bool) -> dict[int, Array]:
    """The values at which each feature of a shape constraint is drawn, by the position of its column."""
    grids = {}
    for constraint in shape_constraints(target.constraints):
        for which, feature in enumerate(constraint.shaped_features):
            column = target.schema[feature]
            position = target.schema.position(feature)
            if isinstance(constraint, Ordered):
                grid = np.sort(constraint.codes(target.schema))
            elif isinstance(constraint, TwoFeatureConstraint):
                grid = range_grid(target.seen(position), constraint.range_of(which), n_points, zoom)
            elif isinstance(constraint, OneFeatureConstraint) and constraint.bounds:
                grid = range_grid(target.seen(position), constraint.bounds, n_points, zoom)
                if constraint.whole:
                    grid = np.unique(np.round(grid))
            else:
                grid = range_grid(target.seen(position), (column.low, column.high), n_points, zoom)
            grids[position] = grid[~target.is_mark(position, grid)]
    return grids


def worst_curves(
    model: Any, X: pd.DataFrame, constraint: ShapeConstraint, worst: pd.DataFrame, **ranges: Any
) -> pd.DataFrame:
    """`response_curves` through the points of one constraint's `worst_violations`, along its first feature.

    `row` is a position in X, and `is_compared` marks the points of the violation. Under a constraint on two features,
    a row has a `line` for each value that the second takes among those points. `ranges` are `reference` and `special`.
    """
    along, *others = (str(feature) for feature in constraint.features)
    curves = []
    outputs = worst["output"] if "output" in worst else [None] * len(worst)
    for row, points, output in zip(worst["row"], worst["points"], outputs, strict=True):
        compared = pd.DataFrame(points).rename(columns=str)
        variants = X.iloc[[row] * len(compared)].reset_index(drop=True).assign(**dict(compared.items()))
        target = AuditTarget(model, variants, [constraint], **ranges)
        if output:
            target = target.of_output(output)
        compared["prediction"] = target.predictions(variants)

        lines = compared.groupby(others, sort=False) if others else [([], compared)]
        for fixed_values, on_line in lines:
            # The other rows show where the data lie. Only the first is drawn.
            table = pd.concat([variants.loc[on_line.index[:1]], X], ignore_index=True)
            curve = response_curves(model, table, [constraint], n_rows=1, zoom=True, output=output, **ranges)
            curve = curve.loc[curve["feature"] == along, ["value", "prediction"]].assign(is_compared=False)
            marked = on_line[[along, "prediction"]].set_axis(["value", "prediction"], axis=1).assign(is_compared=True)
            line = f"{others[0]} = {in_words(fixed_values[0])}" if others else ""
            curves.append(pd.concat([marked, curve]).drop_duplicates("value").assign(row=row, line=line))
    return pd.concat(curves, ignore_index=True)


def range_grid(seen: Array, bounds: Bounds, n_points: int, zoom: bool) -> Array:
    """Even points over the `bounds`, and as many that follow the `seen` values if those do not fill them evenly."""
    coverage = Coverage.of(seen, bounds)
    if zoom:
        narrowest = np.ptp(coverage.ranges[-1])
        low, high = next(ends for ends in coverage.ranges if narrowest >= _VISIBLE * np.ptp(ends))
        coverage = Coverage.of(seen, (low, high))
    low, high = coverage.ranges[0]
    even = np.linspace(low, high, n_points)
    if len(coverage.values) < 3 or coverage.is_even:
        return np.asarray(even)
    # Values that occur, as a point between the last of the data and a stray would be among neither.
    places = np.linspace(0, len(coverage.values) - 1, n_points).round().astype(int)
    return np.union1d(even, coverage.values[places])
