"""Making any model keep its Slope constraints, and refusing those that it could not keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Slope
from mt_bench.errors import UnsupportedError
from mt_bench.models.sloped import SlopeLimited
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Column, Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import column_directions
from mt_bench.training.folds import Fit, FoldLearner, FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.wrappers.balancing import AnyFit

_N_KNOTS = {1: 32, 2: 12, 3: 6}  # by the number of limited columns: a prediction reads the model at all combinations


@dataclass(frozen=True)
class _ColumnLimit:
    """The slope in one column lies from `low` to `high`, in the user's units. `shares` are those of the rows."""

    position: int
    column: Column
    low: float
    high: float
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
        directions = column_directions(schema, constraints)
        limits = []
        for position, slopes in by_column.items():
            sign = directions.get(position, 0)
            low = max(0 if sign > 0 else -math.inf, *(slope.ends[0] for slope in slopes))
            high = min(0 if sign < 0 else math.inf, *(slope.ends[1] for slope in slopes))
            column = schema.columns[position]
            knots, shares = _knots(column, data.unfilled[:, position], data.weights, _N_KNOTS[len(by_column)])
            limits.append(_ColumnLimit(position, column, low, high, slopes[0].on_logit, knots, shares))
        return cls(tuple(limits))

    def apply(self, fit: AnyFit) -> AnyFit:
        model = fit.model
        for limit in self.columns:
            low = limit.low / fit.objective.unit
            high = limit.high / fit.objective.unit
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
        if slope.within or (is_behind_a_link and not slope.allows_flat):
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


def _knots(column: Column, values: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """At least two knots, and the share of the rows that lie nearest to each."""
    is_number = ~column.is_off_scale(values)
    values = values[is_number]
    knots = np.unique(values if len(values) else [column.fill])
    if len(knots) > most:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, most), method="nearest"))
    if len(knots) == 1:
        knots = np.append(knots, np.nextafter(knots, math.inf))
    midpoints = knots[:-1] / 2 + knots[1:] / 2
    masses = np.bincount(np.searchsorted(midpoints, values), weights[is_number], len(knots)) + 1e-9
    return knots, masses / masses.sum()
