"""What a study's trials hold."""

from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from mt_bench.selection.internals import get_attribute

Fold = dict[str, Any]  # the validation figures of a finished fold, and its "blocks" or its "curves"
ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def state_name(trial: FrozenTrial) -> str:
    return "failed" if trial.state == TrialState.FAIL else trial.state.name.lower()


def is_default(trial: FrozenTrial | optuna.Trial) -> bool:
    """Whether the trial has the default setting, against which the others are measured."""
    return bool(trial.user_attrs.get("default"))


def finished_folds(trial: FrozenTrial | optuna.Trial) -> list[Fold]:
    return list(get_attribute(trial, "folds", []))


def cpu_seconds(folds: list[Fold]) -> float:
    return sum(fold["fit_cpu_seconds"] for fold in folds)


def counted_trials(study: optuna.Study, *states: TrialState) -> list[FrozenTrial]:
    """The study's trials, without those that were interrupted and so have a successor."""
    trials = study.get_trials(deepcopy=False, states=states or None)
    return [trial for trial in trials if not trial.user_attrs.get("interrupted")]
