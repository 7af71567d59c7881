"""The record of a method that comes from outside."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from mt_bench._utils.user_code import PlugInError
from mt_bench.errors import unknown
from mt_bench.estimators import user_classes
from mt_bench.estimators.method import Method
from mt_bench.estimators.sklearn_adapter import constraint_argument
from mt_bench.estimators.space import Dimension


def plugin_method(name: str, offered: list[Any], reference: str) -> Method:
    """From a `Method`, an estimator class, or a regressor and a classifier."""
    if isinstance(offered[0], Method):
        return dataclasses.replace(offered[0], name=name, variants={}, suites=(), fit_rank=None)
    kinds = user_classes.by_problem(offered, reference)
    spaces = {problem: _declared_space(kind, reference) for problem, kind in kinds.items()}
    first_line = (offered[0].__doc__ or name).strip().splitlines()[0]
    return Method(
        name,
        first_line.rstrip("."),
        regressor=kinds.get("regression"),
        classifier=kinds.get("classification"),
        density=kinds.get("density"),
        constrained="density" not in kinds and all(map(constraint_argument, offered)),
        space=(lambda situation, _: spaces[situation.problem]) if any(spaces.values()) else None,
    )


def _declared_space(kind: type, reference: str) -> list[Dimension]:
    """The class's `search_space`, which maps a parameter to a list of choices or to a (low, high) tuple."""
    declared = getattr(kind, "search_space", {})
    known = user_classes.parameter_names(kind)
    if not isinstance(declared, Mapping):
        raise PlugInError(f"The search_space of {reference} must be a dict, such as {{'alpha': (0.01, 10.0)}}.")
    for name in declared:
        if name not in known:
            raise PlugInError(str(unknown(f"parameter in the search_space of {reference}:", name, known)))
    return [_dimension(name, values, reference) for name, values in declared.items()]


def _dimension(name: str, values: Any, reference: str) -> Dimension:
    if isinstance(values, tuple) and len(values) == 2 and all(type(end) in (int, float) for end in values):
        is_whole = all(type(end) is int for end in values)
        low, high = values if is_whole else map(float, values)
        if -math.inf < low < high < math.inf:
            return Dimension(name, low=low, high=high)
    elif isinstance(values, list) and values and is_plain(values):
        return Dimension(name, json.loads(json.dumps(values)))  # tuples become lists, as in a stored study
    raise PlugInError(
        f"The search_space of {reference} has {values!r} for {name}. Give a list of numbers, words or lists, "
        "or a tuple (low, high) in rising order."
    )


def is_plain(value: Any) -> bool:
    """Whether a job, a study and a settings file can hold the value."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if type(value) is float:
        return not math.isnan(value)
    return value is None or type(value) in (bool, int, str)
