"""Learning where a `Peak` or a `Valley` turns, from the training rows."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.base import Bounds
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.turning import Turning, nearest_left
from mt_bench.schema.columns import Schema
from mt_bench.training.additive_pilot import MeanResponse, mean_response
from mt_bench.training.data import TrainingData

_AS_GOOD = 6.0  # times the dispersion: a fit whose squared error is within this of the best one's may be the true one


def with_learnt_turning_points(
    constraints: Sequence[Constraint], schema: Schema, data: TrainingData
) -> list[Constraint]:
    """The resolved constraints, with each `at` that is open filled in."""
    directions = {
        schema.position(feature): sign
        for shape in shape_constraints(constraints)
        for feature, sign in shape.directions.items()
    }

    def learn(turning: Turning, ruled_out: list[Bounds]) -> float:
        position = schema.position(turning.feature)
        response = mean_response(data, schema, position, directions)
        if not len(response.values):  # no labelled row has a real value
            return schema.columns[position].fill
        middle = _middle_of_the_top(response, turning.sign, ruled_out)
        # A value that occurs is whole where the column is, and is never a special code.
        values = data.unfilled[:, position]
        values = values[~schema.columns[position].is_off_scale(values)]
        return float(values[np.abs(values - middle).argmin()])

    return _with_turning_points(constraints, schema, learn)


def with_provisional_turning_points(constraints: Sequence[Constraint], schema: Schema) -> list[Constraint]:
    """With the column's median for each `at` that is open, so that a method's checks need not wait for the pilot."""
    return _with_turning_points(constraints, schema, lambda turning, _: schema[turning.feature].fill)


def _with_turning_points(
    constraints: Sequence[Constraint], schema: Schema, choose: Callable[[Turning, list[Bounds]], float]
) -> list[Constraint]:
    placed = list(constraints)
    for number, turning in enumerate(constraints):
        if isinstance(turning, Turning) and turning.at is None:
            ruled_out = [where for where, _ in turning.ruled_out(placed, schema)]
            place = nearest_left(choose(turning, ruled_out), ruled_out)
            placed[number] = turning.placed(place, schema)
    return placed


def _middle_of_the_top(response: MeanResponse, sign: int, ruled_out: list[Bounds]) -> float:
    """The middle of the run of bins at which a curve could turn and fit about as well as at the best one."""
    bins = np.arange(len(response.values))
    errors = np.array([unimodal_error(sign * response.scores, response.weights, top) for top in bins.tolist()])
    allowed = [nearest_left(value, ruled_out) for value in response.values]
    is_allowed = np.isin(bins, np.interp(allowed, response.values, bins).round())
    errors[~is_allowed] = np.inf

    best = errors.argmin()
    noise = max(response.dispersion, 1e-12)
    excess = (errors - errors[best]) / noise
    run_of_bin = np.cumsum(excess > _AS_GOOD)
    is_top = (run_of_bin == run_of_bin[best]) & (excess <= _AS_GOOD)
    # The mean is over the bins' numbers, as the values of a sparse tail would drag it far out.
    middle = np.average(bins[is_top], weights=np.exp(-excess[is_top] / 2))
    return float(np.interp(middle, bins, response.values))


def unimodal_error(scores: Array, weights: Array, top: int) -> float:
    """The weighted squared error of the best fit that rises up to the position `top` and falls after it."""
    fitted = scores.copy()
    for side, rises in ((slice(top), True), (slice(top + 1, None), False)):
        if len(scores[side]):
            fitted[side] = isotonic_regression(scores[side], weights=weights[side], increasing=rises).x
    # The top must be the highest of all, so it is pooled with whatever stands above it on either side.
    others = np.delete(np.arange(len(scores)), top)
    order = np.append(others[np.argsort(fitted[others])], top)
    fitted[order] = isotonic_regression(fitted[order], weights=weights[order]).x
    return float(weights @ (scores - fitted) ** 2)
