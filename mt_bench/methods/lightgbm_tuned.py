"""Monotone LightGBM with a search over its space.

A benchmark runs it as `lightgbm` under `--tune`. Elsewhere there is no outer fold to search in, so the estimators here
make the same decisions on their own inner folds.
"""

import copy
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mt_bench.errors import require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.methods import lightgbm
from mt_bench.models.base import Mean
from mt_bench.models.trees import Trees
from mt_bench.selection.goal import Goal, loss_blocks
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.stopping import IS_KEPT

if TYPE_CHECKING:
    from mt_bench.selection.trials import Fold


@estimator_dataclass
class _Tuned(lightgbm.LightGBM):
    """A search over LightGBM's learning rate, leaves, L2 penalty and shares of columns and rows.

    Parameters
    ----------
    n_trials : int, default=20
        The number of settings that are tried. The first is that of the other options, and it is kept unless another
        beats it beyond the noise. A trial stops once it is worse than the median of the finished ones.

    Attributes
    ----------
    best_options_ : dict
        The chosen trial's setting, under LightGBM's names.
    """

    n_trials: int = 20

    def _check(self, data: TrainingData) -> None:
        require_number("n_trials", self.n_trials, 1, whole=True)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        # These import Optuna, which listing the methods need not wait for.
        from mt_bench.selection.dimensions import Space
        from mt_bench.selection.in_memory import run_trials

        goal = _goal(problem)
        if not goal.has_room:
            self.best_options_ = self._tunable_options(problem)
            return super().fit_folds(problem, on_step)

        # An option may be a NumPy number, as in a grid search, and a study takes only plain ones.
        default = {dimension.name: np.array(getattr(self, dimension.name)).item() for dimension in lightgbm.SPACE}
        space = Space(default, [dimension.holding(default[dimension.name]) for dimension in lightgbm.SPACE])
        trials = run_trials(space, goal, partial(self._fit_trial_fold, problem), self.n_trials, problem.seed)
        for number, trial in enumerate(trials):
            trial_loss = float(np.mean([fold["val_loss"] for fold in trial.folds]))
            leads = number == 0 or trial.leads
            if leads:
                self.best_options_ = self._with(trial.parameters)._tunable_options(problem)
                best = Mean(tuple(trial.models))
                best_loss = trial_loss
            on_step(problem.as_fit(best), {"trial_loss": trial_loss, "held_out_loss": best_loss, IS_KEPT: leads})
        scores = [problem.validation_scores(member, fold) for fold, member in enumerate(best.members)]
        return problem.as_result(best, np.concatenate(scores))

    def _with(self, parameters: dict[str, Any]) -> "_Tuned":
        changed = copy.copy(self)
        changed.set_params(**parameters)
        return changed

    def _fit_trial_fold(self, problem: FoldProblem, parameters: dict[str, Any], fold: int) -> tuple[Trees, "Fold"]:
        started = time.process_time()
        member = self._with(parameters)._fit_fold(problem, fold)
        cpu_seconds = time.process_time() - started
        held_out = problem.data.take(problem.validation_rows[fold])
        blocks = loss_blocks(held_out.row_losses(problem.validation_scores(member, fold)))
        return member, {"val_loss": sum(blocks), "blocks": blocks, "fit_cpu_seconds": cpu_seconds}


def _goal(problem: FoldProblem) -> Goal:
    """It has no budget for violations, as every tree is checked."""
    constant = []
    for fold, rows in zip(problem.folds, problem.validation_rows, strict=True):
        train = problem.data.take(fold.train)
        intercept = train.objective.intercept(train.targets, train.weights)
        scores = np.tile(intercept, (len(rows), 1))
        constant.append({"val_loss": problem.data.take(rows).loss(scores)})
    return Goal("loss", budgets={}, spread=1.0, constant=constant)


@estimator_dataclass
class TunedLightGBMRegressor(Regressor, _Tuned):
    """`LightGBMRegressor` under the setting that a search of `n_trials` chooses by held-out loss."""


@estimator_dataclass
class TunedLightGBMClassifier(Classifier, _Tuned):
    """The classifier that matches `TunedLightGBMRegressor`."""


METHOD = replace(
    lightgbm.METHOD,
    name="lightgbm-tuned",
    description="Monotone LightGBM, tuned on its training rows",
    regressor=TunedLightGBMRegressor,
    classifier=TunedLightGBMClassifier,
    space=None,
    tuned_form_of="lightgbm",
    suites=("field",),
    position=120,
)
