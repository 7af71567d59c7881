"""Which parameters mattered in a study."""

import numpy as np
import optuna
import pandas as pd
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.trial import FrozenTrial
from scipy.stats import rankdata

from mt_bench.selection.goal import Goal
from mt_bench.selection.trials import finished_folds

_FEWEST_TRIALS = 8


def parameter_importances(trials: list[FrozenTrial], goal: Goal) -> pd.DataFrame:
    """A row for each parameter, and a column each for the loss and the violation. It is empty with too few trials.

    They explain the trials' ranks on the first fold. Pruned trials have that fold too, and they show what does harm.
    """
    trials = [trial for trial in trials if "loss" in trial.user_attrs or "partial_loss" in trial.user_attrs]
    if len(trials) < _FEWEST_TRIALS:
        return pd.DataFrame()
    # A conditional parameter is represented by its switch, since its few trials would give it a chance importance.
    shared = [name for name in trials[0].params if all(name in trial.params for trial in trials)]
    evaluations = {"loss": goal.loss, "violation": goal.violation}
    importances = {}
    for name, evaluate in evaluations.items():
        ranks = rankdata([evaluate(finished_folds(trial)[:1]) for trial in trials])
        if np.ptp(ranks):
            study = optuna.create_study()
            for trial, rank in zip(trials, ranks, strict=True):
                study.add_trial(optuna.create_trial(params=trial.params, distributions=trial.distributions, value=rank))
            importances[name] = get_param_importances(study, evaluator=FanovaImportanceEvaluator(seed=0), params=shared)
    return pd.DataFrame(importances).sort_index()
