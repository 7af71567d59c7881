"""Making any model keep its Slope constraints, and refusing those that it could not keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Slope
from mt_bench.constraints.base import EVERYWHERE, Bounds
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.errors import InfeasibleError, UnsupportedError
from mt_bench.models.sloped import SlopeLimited, pieces_in
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Column, Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import column_directions
from mt_bench.training.folds import Fit, FoldLearner, FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.wrappers.balancing import AnyFit

_N_KNOTS = {1: 32, 2: 12, 3: 6}  # by the number of limited columns: a prediction reads the model at all combinations
_ENDS_OF_SIGN = {1: (0.0, math.inf), -1: (-math.inf, 0.0)}


class _Demand(NamedTuple):
    """Over the `domain` of a column, the slope lies between the `ends`."""

    domain: Bounds
    ends: Bounds


@dataclass(frozen=True)
class _ColumnLimit:
    """Each piece's slope lies between its `lows` and `highs`, in the user's units. `shares` are those of the rows."""

    position: int
    column: Column
    lows: Array
    highs: Array
    on_logit: bool
    knots: Array
    shares: Array


@dataclass(frozen=True)
class SlopeLimits:
    """All that the Slope constraints ask of a model of one table."""

    columns: tuple[_ColumnLimit, ...]

    @classmethod
    def of(cls, constraints: Sequence[Constraint], schema: Schema, data: TrainingData) -> "SlopeLimits":
        by_column: dict[int, list[Slope]] = {}
        for slope in _slopes(constraints):
            by_column.setdefault(schema.position(slope.feature), []).append(slope)
        limits = []
        for position, slopes in by_column.items():
            column = schema.columns[position]
            demands = _demands_on(position, constraints, schema)
            values = data.unfilled[:, position]
            is_number = ~column.is_off_scale(values)
            knots = _knots(column, values[is_number], demands, _N_KNOTS[len(by_column)])
            shares = _shares(knots, values[is_number], data.weights[is_number])
            lows, highs = _piece_limits(column, knots, demands)
            limits.append(_ColumnLimit(position, column, lows, highs, slopes[0].on_logit, knots, shares))
        return cls(tuple(limits))

    def apply(self, fit: AnyFit) -> AnyFit:
        model = fit.model
        for limit in self.columns:
            low = limit.lows / fit.objective.unit
            high = limit.highs / fit.objective.unit
            link = fit.objective if _is_behind_a_link(limit.on_logit, fit.objective) else None
            model = SlopeLimited(model, limit.position, limit.column, limit.knots, limit.shares, low, high, link)
        return replace(fit, model=model)


@dataclass(frozen=True)
class WithSlopeLimits:
    """The out-of-fold scores stay those of the model before its limits."""

    learner: FoldLearner
    limits: SlopeLimits

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        def on_limited_step(fit: Fit, figures: dict[str, float]) -> None:
            on_step(self.limits.apply(fit), figures)

        return self.limits.apply(self.learner.fit_folds(problem, on_limited_step))


def check_slopes(constraints: Sequence[Constraint], schema: Schema, objective: Objective) -> None:
    slopes = _slopes(constraints)
    for slope in slopes:
        is_behind_a_link = _is_behind_a_link(slope.on_logit, objective)
        if is_behind_a_link and not slope.allows_flat:
            raise UnsupportedError(f"{slope} cannot be guaranteed for all inputs. Use mt-adaptive, mt or sbr.")
        if is_behind_a_link != _is_behind_a_link(slopes[0].on_logit, objective):
            raise UnsupportedError(f"{slopes[0]} and {slope} are on two scales. Put both on one, or use mt-adaptive.")
    if len({schema.position(slope.feature) for slope in slopes}) > max(_N_KNOTS):
        raise UnsupportedError(f"Slopes are guaranteed in up to {max(_N_KNOTS)} features. Use mt-adaptive for more.")


def _slopes(constraints: Sequence[Constraint]) -> list[Slope]:
    return [constraint for constraint in constraints if isinstance(constraint, Slope)]


def _is_behind_a_link(on_logit: bool, objective: Objective) -> bool:
    """Whether a limit is on a rate or a probability, and not on the model's own scores."""
    return objective.has_log_link or (objective.classifies and not on_logit)


def _demands_on(position: int, constraints: Sequence[Constraint], schema: Schema) -> list[_Demand]:
    """A column's slopes, and its directions too: a curve that made up for a limit could otherwise break those."""
    demands = []
    sign = column_directions(schema, constraints).get(position)
    if sign:
        demands.append(_Demand(EVERYWHERE, _ENDS_OF_SIGN[sign]))
    for constraint in constraints:
        if isinstance(constraint, Slope | Monotonic) and schema.position(constraint.feature) == position:
            ends = constraint.ends if isinstance(constraint, Slope) else _ENDS_OF_SIGN[constraint.sign]
            demands.append(_Demand(constraint.domain, ends))
    return demands


def _knots(column: Column, values: Array, demands: list[_Demand], n_quantiles: int) -> Array:
    """At least two knots: quantiles of the values, and the ends of the ranges."""
    knots = np.unique(values if len(values) else [column.fill])
    if len(knots) > n_quantiles:
        knots = np.quantile(values, np.linspace(0, 1, n_quantiles), method="nearest")
    range_ends = [end for demand in demands for end in demand.domain if math.isfinite(end)]
    knots = np.union1d(knots, range_ends)
    if len(knots) == 1:
        knots = np.append(knots, np.nextafter(knots, math.inf))
    return knots


def _shares(knots: Array, values: Array, weights: Array) -> Array:
    """The share of the rows that lie nearest to each knot."""
    midpoints = knots[:-1] / 2 + knots[1:] / 2
    masses = (
        np.bincount(np.searchsorted(midpoints, values), weights, len(knots)) if len(values) else np.ones_like(knots)
    )
    return np.asarray(masses / masses.sum())


def _piece_limits(column: Column, knots: Array, demands: list[_Demand]) -> tuple[Array, Array]:
    """The least and the greatest slope that all demands leave to each piece."""
    lows = np.full(len(knots) + 1, -math.inf)
    highs = np.full(len(knots) + 1, math.inf)
    for domain, (low, high) in demands:
        pieces = pieces_in(knots, *domain)
        lows[pieces] = np.maximum(lows[pieces], low)
        highs[pieces] = np.minimum(highs[pieces], high)
    if (lows > highs).any():
        raise InfeasibleError(f"The limits on the slope in {column.name!r} contradict each other. Remove one.")
    return lows, highs
