"""One member for each inner fold, and the mean of their scores, which is monotone if each of them is."""

from collections.abc import Callable

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Mean, Model
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit


def bag(problem: FoldProblem, fit_member: Callable[[FoldProblem, int], Model], on_step: OnStep) -> OutOfFoldFit:
    """`fit_member` trains a model of the problem's inputs on one fold."""

    def fit_and_score(fold: int) -> tuple[Model, Array]:
        member = fit_member(problem, fold)
        return member, problem.validation_scores(member, fold)

    members = []
    scores = []
    for fold, (member, fold_scores) in enumerate(problem.budget.map(fit_and_score, range(len(problem.folds)))):
        members.append(member)
        scores.append(fold_scores)
        loss = problem.data.take(problem.validation_rows[fold]).loss(fold_scores)
        on_step(problem.as_fit(Mean(tuple(members))), {"held_out_loss": loss})
    return problem.as_result(Mean(tuple(members)), np.concatenate(scores))
