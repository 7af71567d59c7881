"""Ordered classes, from a learner of one score."""

from dataclasses import dataclass, replace

from mt_bench.objectives import Ordinal
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit, ignore_steps

_PILOTS_SHARE_OF_TIME = 0.3


@dataclass(frozen=True)
class WithCutPoints:
    """Finds the cuts between the classes on the score's scale.

    The clearer the signal, the further apart they belong. The out-of-fold scores of a quick `pilot` tell how far. The
    `learner` trains under those cuts, and its own out-of-fold scores set them again.
    """

    learner: FoldLearner
    pilot: FoldLearner

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        first = self.pilot.fit_folds(problem.with_share_of_time(_PILOTS_SHARE_OF_TIME), ignore_steps)
        objective = _calibrated(first, problem)
        # This slope lets the learner's scores keep a spread near 1.
        objective = replace(objective, slope=max(objective.slope * float(first.scores.std()), 1.0))
        fit = self.learner.fit_folds(problem.with_objective(objective), on_step)
        return replace(fit, objective=_calibrated(fit, problem))


def _calibrated(fit: OutOfFoldFit, problem: FoldProblem) -> Ordinal:
    assert isinstance(fit.objective, Ordinal)
    return fit.objective.calibrated(fit.scores, problem.validation.targets, problem.validation.weights)
