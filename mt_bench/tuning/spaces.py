"""A method's search space on a task."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from mt_bench.bench.plan import check
from mt_bench.bench.profiles import situation_of
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.estimators.plugins import is_plain
from mt_bench.estimators.registry import find_method
from mt_bench.estimators.table import TableEstimator
from mt_bench.tuning.dimensions import Space


def search_space(
    task: Task, split: Split, method: str, parameters: Mapping[str, Any], held: Collection[str] = ()
) -> Space:
    """The space around `parameters`, without the names in `held` and the choices that the task rules out."""
    record = find_method(method)
    estimator = record.unfitted(task.problem, parameters)
    given = {**estimator.get_params(deep=False), **parameters}  # a learner keeps the name that it was given by
    default = {name: given[name] for name in (*record.parameter_names(task.problem), *parameters) if name in given}
    default = json.loads(json.dumps({name: value for name, value in default.items() if is_plain(value)}))
    situation = dataclasses.replace(situation_of(task, len(split.X_train)), has_unlabelled_rows=split.y_train.hasnans)
    dimensions = [d for d in (record.space(situation, default) if record.space else ()) if d.name not in held]
    if absent := [d.name for d in dimensions if d.name not in default]:
        raise InputError(f"The default {absent[0]} of {record.name} is no number, word or list. Do not search it.")
    if not isinstance(estimator, TableEstimator):
        # A job would turn its tuples into lists, which another's class may refuse.
        default = {name: default[name] for name in (*parameters, *(d.name for d in dimensions))}
    default |= {d.name: d.choices[0] for d in dimensions if d.first_is_auto and default[d.name] == "auto"}

    def is_allowed(name: str, choice: Any) -> bool:
        try:
            return not isinstance(choice, str) or not check(task, split, method, default | {name: choice})
        except InputError:
            return False

    narrowed = [dataclasses.replace(d, choices=[c for c in d.choices if is_allowed(d.name, c)]) for d in dimensions]
    widened = [dimension.holding(default[dimension.name]) for dimension in narrowed]
    return Space(default, [dimension for dimension in widened if len(dimension.choices) != 1])
