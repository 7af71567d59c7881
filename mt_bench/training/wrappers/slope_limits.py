"""Making a fitted model keep its Slope and Bounded constraints, and refusing those that it could not keep."""

import math
from collections.abc import Sequence

import numpy as np

from mt_bench.constraints import Constraint, ShapeConstraint, Slope
from mt_bench.constraints.limits import output_range
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.models.base import Model
from mt_bench.models.sloped import SlopeLimited
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import column_directions

_KNOTS = {1: 32, 2: 12, 3: 6}  # by the number of limited columns: a prediction reads the model at all combinations


def check_bounds(constraints: Sequence[Constraint], guaranteed: Sequence[Constraint], data: TrainingData) -> None:
    low, high = output_range(constraints)
    labelled, objective = data.labelled(), data.objective
    labels = objective.labels(labelled.targets)
    if objective.classifies or objective.has_log_link:  # a single label is no chance, and no rate
        if not low <= (mean := float(np.average(labels, weights=labelled.weights))) <= high:
            raise InputError(
                f"Bounded excludes the mean of the labels, which is {mean:.4g}. Widen it, or check its unit."
            )
    elif labels.min() > high or labels.max() < low:
        raise InputError(
            f"Bounded excludes the labels, which run from {labels.min():g} to {labels.max():g}. "
            "Widen it, or check its unit."
        )
    for shape in guaranteed:
        if isinstance(shape, ShapeConstraint) and not shape.survives_clipping(low, high):
            raise UnsupportedError(f"Bounded is kept by clipping, which would break {shape}. Use mt-adaptive.")


def _link(slope: Slope, objective: Objective) -> Objective | None:
    return objective if objective.has_log_link or (objective.classifies and not slope.on_logit) else None


def check_slopes(constraints: Sequence[Constraint], schema: Schema, objective: Objective) -> None:
    slopes = [constraint for constraint in constraints if isinstance(constraint, Slope)]
    for slope in slopes:
        if slope.within or (_link(slope, objective) and not slope.allows_flat):
            raise UnsupportedError(f"{slope} cannot be guaranteed for all inputs. Use mt-adaptive, mt or sbr.")
        if _link(slope, objective) != _link(slopes[0], objective):
            raise UnsupportedError(f"{slopes[0]} and {slope} are on two scales. Put both on one, or use mt-adaptive.")
    if len({schema.position(slope.feature) for slope in slopes}) > max(_KNOTS):
        raise UnsupportedError(f"Slopes are guaranteed in up to {max(_KNOTS)} features. Use mt-adaptive for more.")


def with_slopes(
    model: Model, constraints: Sequence[Constraint], schema: Schema, objective: Objective, data: TrainingData
) -> Model:
    by_column: dict[int, list[Slope]] = {}
    for slope in (constraint for constraint in constraints if isinstance(constraint, Slope)):
        by_column.setdefault(schema.position(slope.feature), []).append(slope.in_units_of(objective.unit))
    directions = column_directions(schema, constraints)
    for position, slopes in by_column.items():
        sign, column = directions.get(position, 0), schema.columns[position]
        low = max(0 if sign > 0 else -math.inf, *(slope.ends[0] for slope in slopes))
        high = min(0 if sign < 0 else math.inf, *(slope.ends[1] for slope in slopes))
        is_real = ~column.is_off_scale(data.unfilled[:, position])
        values, weights = data.unfilled[is_real, position], data.weights[is_real]
        knots = np.unique(values if len(values) else [column.fill])
        if len(knots) > (count := _KNOTS[len(by_column)]):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, count), method="nearest"))
        knots = np.append(knots, np.nextafter(knots, math.inf)) if len(knots) == 1 else knots
        masses = np.bincount(np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, values), weights, len(knots)) + 1e-9
        link = _link(slopes[0], objective)
        model = SlopeLimited(model, position, column, knots, masses / masses.sum(), float(low), float(high), link)
    return model
