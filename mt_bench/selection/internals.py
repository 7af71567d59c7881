"""What a search needs from Optuna beyond its documented interface: a trial's id, and its system attributes.

The dashboard gives each user attribute a column, so bulky values, such as a trial's folds, are system attributes.
Any release of Optuna may change these. tests/tuning/test_internals.py then fails, and this is the file to mend.
"""

from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

_PREFIX = "mt_bench:"
_INHERITED_ATTRIBUTES = ("default", "code_digest")  # these pass from an interrupted trial to its successor


def frozen(trial: optuna.Trial) -> FrozenTrial:
    """The trial as the storage has it now."""
    return trial.storage.get_trial(trial._trial_id)


def editable(study: optuna.Study, trial: FrozenTrial) -> optuna.Trial:
    """A stored trial in the form that takes attributes and notes."""
    return optuna.Trial(study, trial._trial_id)


def get_attribute(trial: FrozenTrial | optuna.Trial, name: str, default: Any = None) -> Any:
    """What `set_attribute` stored, or else the user attribute, which is where format 1 kept it."""
    if not isinstance(trial, FrozenTrial):
        trial = frozen(trial)
    return trial.system_attrs.get(_PREFIX + name, trial.user_attrs.get(name, default))


def set_attribute(trial: optuna.Trial, name: str, value: Any) -> None:
    """Store a value that the dashboard does not show."""
    trial.storage.set_trial_system_attr(trial._trial_id, _PREFIX + name, value)


def get_study_attribute(study: optuna.Study, name: str) -> Any:
    """What `set_study_attribute` stored, or else the user attribute, which is where formats 1 and 2 kept it."""
    hidden = study._storage.get_study_system_attrs(study._study_id)
    return hidden.get(_PREFIX + name, study.user_attrs.get(name))


def set_study_attribute(study: optuna.Study, name: str, value: Any) -> None:
    """Store a value that the dashboard does not show."""
    study._storage.set_study_system_attr(study._study_id, _PREFIX + name, value)


def set_constraints(trial: optuna.Trial, values: dict[str, float]) -> None:
    """The sampler reads them by name, and the dashboard as a list."""
    for name, value in values.items():
        trial.set_constraint(name, value)
    trial.storage.set_trial_system_attr(trial._trial_id, "constraints", list(values.values()))


def prune(trial: optuna.Trial, values: list[float] | None = None) -> None:
    """`Study.tell` would pass the last loss that the trial reported off as its value."""
    trial.storage.set_trial_state_values(trial._trial_id, TrialState.PRUNED, values)


def planned_params(trial: FrozenTrial) -> dict[str, Any]:
    """The trial's parameters, with those that it was enqueued with and has not yet been asked for."""
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}


def successor(interrupted: FrozenTrial) -> FrozenTrial:
    """A waiting trial that takes up the setting and the finished folds of an interrupted one."""
    # A setting that was only half drawn is drawn again, as it would have been without the interruption.
    is_drawn = get_attribute(interrupted, "parameters") is not None
    setting = planned_params(interrupted) if is_drawn else interrupted.system_attrs.get("fixed_params", {})
    return optuna.create_trial(
        state=TrialState.WAITING,
        user_attrs={name: value for name, value in interrupted.user_attrs.items() if name in _INHERITED_ATTRIBUTES},
        system_attrs={
            "fixed_params": setting,
            f"{_PREFIX}folds": get_attribute(interrupted, "folds", []),
        },
    )
