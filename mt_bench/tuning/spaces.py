"""A method's search space on a task."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from mt_bench.bench.job import Job
from mt_bench.bench.plan import check
from mt_bench.bench.profiles import situation_of
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.estimators.plugins import is_plain
from mt_bench.estimators.registry import find_method
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.table import TableEstimator
from mt_bench.selection.dimensions import Space


def required_space(task: Task, split: Split, job: Job, fixed: Collection[str]) -> Space:
    """The job's space, without the names in `fixed` and those that the task sets. It must have a dimension left."""
    space = search_space(task, split, job.method, job.parameters, [*fixed, *task.settings.get(job.method, ())])
    if not space.dimensions:
        raise InputError(f"--set holds every parameter of {job.label}, so none is left to tune. Set fewer.")
    return space


def search_space(
    task: Task, split: Split, method: str, parameters: Mapping[str, Any], fixed: Collection[str] = ()
) -> Space:
    """The space around `parameters`, without the names in `fixed` and the choices that the task rules out."""
    record = find_method(method)
    estimator = record.unfitted(task.problem, parameters)
    values = {**estimator.get_params(deep=False), **parameters}  # a learner keeps the name that it was given by
    names = (*record.parameter_names(task.problem), *parameters)
    default = {name: values[name] for name in names if name in values and is_plain(values[name])}
    default = json.loads(json.dumps(default))  # as a study gives it back

    situation = situation_of(task, len(split.X_train))
    situation = dataclasses.replace(situation, has_unlabelled_rows=split.y_train.hasnans)
    declared = record.space(situation, default) if record.space else ()
    dimensions = [dimension for dimension in declared if dimension.name not in fixed]
    for dimension in dimensions:
        if dimension.name not in default:
            raise InputError(
                f"The default {dimension.name} of {record.name} is no number, word or list. Do not search it."
            )

    if not isinstance(estimator, TableEstimator):
        # A job would turn its tuples into lists, which another library's class may refuse.
        searched = [dimension.name for dimension in dimensions]
        default = {name: default[name] for name in (*parameters, *searched)}
    for dimension in dimensions:
        if dimension.first_is_auto and default[dimension.name] == "auto":
            default[dimension.name] = dimension.choices[0]

    dimensions = [_for_task(dimension, task, split, method, default) for dimension in dimensions]
    return Space(default, [dimension for dimension in dimensions if len(dimension.choices) != 1])


def _for_task(dimension: Dimension, task: Task, split: Split, method: str, default: dict[str, Any]) -> Dimension:
    """The dimension without the choices that the task rules out, and widened to hold the default."""

    def is_allowed(choice: Any) -> bool:
        if not isinstance(choice, str):
            return True
        try:
            reason_to_skip = check(task, split, method, default | {dimension.name: choice})
        except InputError:
            return False
        return not reason_to_skip

    allowed = [choice for choice in dimension.choices if is_allowed(choice)]
    return dataclasses.replace(dimension, choices=allowed).holding(default[dimension.name])
