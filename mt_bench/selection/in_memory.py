"""A search inside an estimator's own fit, which stores nothing."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from mt_bench.selection import internals
from mt_bench.selection.dimensions import Space
from mt_bench.selection.goal import Goal
from mt_bench.selection.selector import Selector
from mt_bench.selection.trials import Fold

FitFold = Callable[[dict[str, Any], int], tuple[Any, Fold]]  # from a setting and a fold to a model and its figures


class EndedTrial(NamedTuple):
    """It has a model and figures for each fold that it ran. `leads` says that it would win if it were the last."""

    parameters: dict[str, Any]
    models: list[Any]
    folds: list[Fold]
    leads: bool


def run_trials(space: Space, goal: Goal, fit_fold: FitFold, n_trials: int, seed: int) -> Iterator[EndedTrial]:
    """The first trial is the default setting, and runs on all folds."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    selector = Selector(optuna.create_study(), space, goal, seed)
    selector.enqueue_default()
    for _ in range(n_trials):
        trial, parameters = selector.ask()
        models = []
        folds = []
        for fold in range(len(goal.constant)):
            model, figures = fit_fold(parameters, fold)
            models.append(model)
            folds.append(figures)
            if selector.reason_to_prune(trial, folds):
                break
        internals.set_attribute(trial, "folds", folds)
        _, objectives = selector.conclude(trial, folds)
        if objectives:
            selector.study.tell(trial, objectives, TrialState.COMPLETE)
        else:
            internals.prune(trial)
        best, _ = selector.choice()
        yield EndedTrial(parameters, models, folds, leads=best == trial.number)
