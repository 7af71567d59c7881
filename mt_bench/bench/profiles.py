"""Profiles: how many folds to run, and a method's parameters and estimator for a task."""

from collections.abc import Mapping
from typing import Any

from mt_bench.datasets.task import Task
from mt_bench.errors import UnsupportedError, require_choice
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Parameters, Situation
from mt_bench.estimators.registry import find_method, suite

PROFILES = ("quick", "standard", "thesis")


def default_folds(profile: str) -> int | None:
    """None stands for all that a task has."""
    require_choice("profile", profile, PROFILES)
    return 1 if profile == "quick" else None


def default_methods(task: Task, profile: str) -> list[str]:
    """The methods that run on a task when none is named."""
    if task.problem == "density":
        return suite("density")
    of_thesis = suite(f"{task.suite}/thesis") if profile == "thesis" else []
    return [method for method in of_thesis or suite(task.suite) if method not in task.omitted_methods]


def situation_of(task: Task, n_rows: int, profile: str = "standard", given: Parameters | None = None) -> Situation:
    return Situation(task.problem, task.constraints, profile, n_rows, task.copies, task.random_rows, given=given or {})


def parameters_for(task: Task, n_rows: int, method: str, profile: str, overrides: Mapping[str, Any]) -> Parameters:
    """The profile's parameters, under the task's own settings, under the user's `overrides`."""
    require_choice("profile", profile, PROFILES)
    record = find_method(method)
    given = {**task.settings.get(record.name, {}), **overrides}
    if record.settings is None:
        return given
    return record.settings(situation_of(task, n_rows, profile, given)) | given


def build_estimator(task: Task, method: str, parameters: Mapping[str, Any], seed: int) -> Any:
    """An unfitted estimator. `parameters` come from `parameters_for`."""
    estimator = find_method(method).build(task.problem, task.constraints, parameters, seed, task.objective_choice)
    if isinstance(estimator, Classifier) and estimator.randomises and task.main_metric != "accuracy":
        raise UnsupportedError(
            f"{method} draws its answers at random and gives no probabilities, so it has no {task.main_metric}. "
            "Run it on the fairness suite, or on a Task of your own with metric='accuracy'."
        )
    if task.threshold is not None:
        estimator.threshold = task.threshold
    return estimator
