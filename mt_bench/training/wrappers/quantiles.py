"""Several quantiles, from a learner of one."""

from dataclasses import dataclass, replace

import numpy as np

from mt_bench.models.base import Stacked
from mt_bench.objectives import Quantiles
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit, ignore_steps


@dataclass(frozen=True)
class EachQuantile:
    """Fits one model for each level. Each is then shifted, so that its share of the held-out labels lies below it."""

    learner: FoldLearner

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
            loss = replace(problem.validation, objective=stacked.objective).loss(stacked.scores)
            on_step(stacked, {"level": level, "held_out_loss": loss})
        return stacked


def _stacked(problem: FoldProblem, objective: Quantiles, fits: list[OutOfFoldFit]) -> OutOfFoldFit:
    scores = np.hstack([fit.scores for fit in fits])
    calibrated = objective.calibrated(scores, problem.validation.targets, problem.validation.weights)
    return OutOfFoldFit(Stacked(tuple(fit.model for fit in fits)), calibrated, scores)
