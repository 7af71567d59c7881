"""Under a log link, making the predictions add up to the labels.

Early stopping and the mean of logarithms both leave the total short. One factor mends that, and keeps every shape.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mt_bench.models.base import scores_of
from mt_bench.objectives import Tweedie
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import Fit, FoldLearner, FoldProblem, OnStep, OutOfFoldFit

AnyFit = TypeVar("AnyFit", bound=Fit)


def balanced(fit: AnyFit, schema: Schema, data: TrainingData) -> AnyFit:
    """A fit under any other objective stays as it is."""
    objective = fit.objective
    if not isinstance(objective, Tweedie):
        return fit
    labelled = data.labelled()
    predictions = objective.predictions(scores_of(fit.model, schema, labelled.unfilled))
    mean_prediction = np.average(predictions, weights=labelled.weights)
    return replace(fit, objective=replace(objective, mean=float(objective.mean**2 / mean_prediction)))


@dataclass(frozen=True)
class Balanced:
    learner: FoldLearner

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        fit = self.learner.fit_folds(problem, on_step)
        return balanced(fit, problem.encoder.schema, problem.data)
