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
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit

_RANDOM_TRIALS = 6  # before the sampler starts to learn
_LEAST_L2 = 1e-3


@estimator_dataclass
class _Tuned(lightgbm.LightGBM):
    n_trials: int = 20

    def _check(self, data: TrainingData) -> None:
        require_number("n_trials", self.n_trials, 1, whole=True)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=problem.seed)
        )
        default, finished = self._options(problem), list[Any]()
        study.enqueue_trial(default | {"lambda_l2": default["lambda_l2"] or _LEAST_L2})
        for number in range(self.n_trials):
            options = _suggest(trial := study.ask(), default)
            members, losses = [], []
            for fold, (_, held) in enumerate(problem.folds):
                members.append(self._boost(problem, fold, options if number else default))
                losses.append(problem.data.take(held).loss(members[-1].predict(problem.inputs[held])))
                # A trial goes on while it is no worse than the median of the finished ones, on the same folds.
                if finished and sum(losses) > np.median([sum(other[: fold + 1]) for other in finished]):
                    break
            best = min(finished, key=sum, default=losses)
            # One that stopped early is judged as if it stayed that far behind the best.
            study.tell(trial, loss := float(np.mean(best) * sum(losses) / (sum(best[: len(losses)]) or 1)))
            if len(losses) == len(problem.folds):
                if not finished or sum(losses) < sum(best):
                    self.best_options_ = options if number else default
                    kept = Mean(tuple(members))
                finished.append(losses)
            on_step(problem.as_fit(kept), {"trial_loss": loss, "held_out_loss": float(min(map(np.mean, finished)))})
        return problem.as_result(
            kept, np.concatenate([problem.validation_scores(m, fold) for fold, m in enumerate(kept.members)])
        )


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
