"""Several quantiles, from a learner of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mt_bench.constraints import Constraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.scales import ON_A_SCALE
from mt_bench.models.base import Constant, Stacked, Weighted
from mt_bench.models.uncrossed import Uncrossed
from mt_bench.objectives import Quantiles
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit, ignore_steps


def for_quantiles(learner: FoldLearner, constraints: Sequence[Constraint]) -> FoldLearner:
    """The freest way to keep the levels from crossing that also keeps the shapes."""
    shapes = [constraint for constraint in constraints if isinstance(constraint, ON_A_SCALE)]
    curvatures = {shape.sign if isinstance(shape, Curved) else None for shape in shapes}
    if not curvatures:
        return EachQuantile(learner)
    if curvatures in ({1}, {-1}):
        return EachQuantile(learner, curvature=curvatures.pop())
    return ShiftedQuantiles(learner)


@dataclass(frozen=True)
class EachQuantile:
    """Fits one model for each level. Each is then shifted, so that its share of the held-out labels lies below it.

    The objective sorts the levels. With a `curvature` to keep, they are `Uncrossed` before that.
    """

    learner: FoldLearner
    curvature: int | None = None

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        objective = problem.data.objective
        assert isinstance(objective, Quantiles)
        fits: list[OutOfFoldFit] = []
        for level in objective.levels:
            n_left = len(objective.levels) - len(fits)
            one_level = problem.with_objective(objective.alone(level)).with_share_of_time(1 / n_left)
            fits.append(self.learner.fit_folds(one_level, ignore_steps))
            # The latest level stands in for those to come, so that the fit so far can predict.
            stand_ins = [fits[-1]] * (n_left - 1)
            stacked = _stacked(problem, objective, fits + stand_ins)
            if self.curvature:
                stacked = _uncrossed(stacked, self.curvature)
            on_step(stacked, {"level": level, "held_out_loss": _loss(problem, stacked)})
        return stacked


@dataclass(frozen=True)
class ShiftedQuantiles:
    """Fits the level nearest to the median, and shifts that one model to all levels, so they keep any shape of it."""

    learner: FoldLearner

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        objective = problem.data.objective
        assert isinstance(objective, Quantiles)
        level = min(objective.levels, key=lambda level: abs(level - 0.5))
        fit = self.learner.fit_folds(problem.with_objective(objective.alone(level)), ignore_steps)
        n_levels = len(objective.levels)
        for_each_level = Weighted((fit.model, Constant(np.zeros(n_levels))), np.ones(2))
        shifted = replace(_stacked(problem, objective, [fit] * n_levels), model=for_each_level)
        on_step(shifted, {"level": level, "held_out_loss": _loss(problem, shifted)})
        return shifted


def _stacked(problem: FoldProblem, objective: Quantiles, fits: list[OutOfFoldFit]) -> OutOfFoldFit:
    scores = np.hstack([fit.scores for fit in fits])
    calibrated = objective.calibrated(scores, problem.validation.targets, problem.validation.weights)
    return OutOfFoldFit(Stacked(tuple(fit.model for fit in fits)), calibrated, scores)


def _uncrossed(fit: OutOfFoldFit, curvature: int) -> OutOfFoldFit:
    """The shifts move from the objective into the model, as they could make the levels cross again."""
    assert isinstance(fit.objective, Quantiles)
    shifts = np.array(fit.objective.shifts)
    shifted = Weighted((fit.model, Constant(shifts)), np.ones(2))
    objective = replace(fit.objective, shifts=(0.0,) * len(shifts))
    return OutOfFoldFit(Uncrossed(shifted, curvature), objective, fit.scores + shifts)


def _loss(problem: FoldProblem, fit: OutOfFoldFit) -> float:
    return replace(problem.validation, objective=fit.objective).loss(fit.scores)
