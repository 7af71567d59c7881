"""Monotone LightGBM that tunes itself with Optuna, on the inner folds of the rows that it is given."""

from dataclasses import replace
from typing import Any

import numpy as np

from mt_bench.errors import require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.methods import lightgbm
from mt_bench.models.base import Mean
from mt_bench.models.trees import Trees
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit

_RANDOM_TRIALS = 6  # before the sampler starts to learn
_LEAST_L2 = 1e-3


@estimator_dataclass
class _Tuned(lightgbm.LightGBM):
    """A search over LightGBM's learning rate, leaves, L2 penalty and shares of columns and rows.

    Parameters
    ----------
    n_trials : int, default=20
        The number of settings that are tried. The first is that of the other options. A trial stops once it is worse
        than the median of the finished ones on the same folds.

    Attributes
    ----------
    best_options_ : dict
        The best trial's setting, under LightGBM's names.
    """

    n_trials: int = 20

    def _check(self, data: TrainingData) -> None:
        require_number("n_trials", self.n_trials, 1, whole=True)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        default = self._tunable_options(problem)
        study = _new_study(default, problem.seed)
        finished: list[list[float]] = []  # the folds' losses of each trial that ran on all of them
        for number in range(self.n_trials):
            trial = study.ask()
            suggested = _suggest(trial, default)
            options = suggested if number else default  # the study's log scale cannot hold an L2 penalty of 0
            members, losses = self._run_trial(problem, options, finished)

            best_losses = min(finished, key=sum, default=losses)
            # A trial that stopped early is judged as if it stayed that far behind the best.
            trial_loss = float(np.mean(best_losses) * sum(losses) / (sum(best_losses[: len(losses)]) or 1))
            study.tell(trial, trial_loss)
            if len(losses) == len(problem.folds):
                if not finished or sum(losses) < sum(best_losses):
                    self.best_options_ = options
                    best = Mean(tuple(members))
                finished.append(losses)
            lowest_loss = float(min(map(np.mean, finished)))
            on_step(problem.as_fit(best), {"trial_loss": trial_loss, "held_out_loss": lowest_loss})
        scores = [problem.validation_scores(member, fold) for fold, member in enumerate(best.members)]
        return problem.as_result(best, np.concatenate(scores))

    def _run_trial(
        self, problem: FoldProblem, options: dict[str, Any], finished: list[list[float]]
    ) -> tuple[list[Trees], list[float]]:
        """A booster and its held-out loss for each fold, until the trial is worse than the median `finished` one."""
        members = []
        losses = []
        for fold, (_, held_out) in enumerate(problem.folds):
            member = self._boost(problem, fold, options)
            members.append(member)
            losses.append(problem.data.take(held_out).loss(member.predict(problem.inputs[held_out])))
            if finished and sum(losses) > np.median([sum(other[: fold + 1]) for other in finished]):
                break
        return members, losses


def _new_study(default: dict[str, Any], seed: int) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
    study.enqueue_trial(default | {"lambda_l2": default["lambda_l2"] or _LEAST_L2})
    return study


def _suggest(trial: Any, default: dict[str, Any]) -> dict[str, Any]:
    """From ranges that are widened to hold the default."""
    ranges = {
        "learning_rate": (0.03, 0.15),
        "num_leaves": (3, 4 * default["num_leaves"]),
        "min_data_in_leaf": (2, 5 * default["min_data_in_leaf"]),
        "lambda_l2": (_LEAST_L2, 30.0),
        "feature_fraction": (0.25, 1.0),
        "bagging_fraction": (0.5, 1.0),
    }
    options = {}
    for name, (low, high) in ranges.items():
        suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
        options[name] = suggest(name, min(low, default[name] or low), max(high, default[name]), log=True)
    return options


@estimator_dataclass
class TunedLightGBMRegressor(Regressor, _Tuned):
    """The best of `n_trials` settings of `LightGBMRegressor` by held-out loss. The first is that of its options."""


@estimator_dataclass
class TunedLightGBMClassifier(Classifier, _Tuned):
    """The classifier that matches `TunedLightGBMRegressor`."""


METHOD = replace(
    lightgbm.METHOD,
    name="lightgbm-tuned",
    description="Monotone LightGBM, tuned inside its fit",
    regressor=TunedLightGBMRegressor,
    classifier=TunedLightGBMClassifier,
    space=None,
    checkpoint_growth=None,
    suites=("field",),
    position=120,
)
