"""Looking through a model: what it holds, and whether all of that is data of ours."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from mt_bench.constraints import Constraint
from mt_bench.models.codec import VALUE_TYPES, is_listed
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Column

_LEAVES = (type(None), bool, int, str, list, np.ndarray, *VALUE_TYPES)
# These describe the problem, and may be a user's own or hold a user's labels. A proof that relies on one checks it.
_DESCRIPTIONS = (Column, Constraint, Objective)


def nested_values(value: Any) -> Iterator[Any]:
    """A value and all that it holds, through containers and the classes in the codec's table."""
    yield value
    if isinstance(value, _DESCRIPTIONS):
        return
    if isinstance(value, tuple | list):
        children = list(value)
    elif isinstance(value, dict):
        children = list(value.values())
    elif is_listed(type(value)):
        children = [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    else:
        return
    for child in children:
        yield from nested_values(child)


def is_plain_data(model: Any) -> bool:
    """Whether a model is made only of the classes in the codec's table. A subclass of one of them does not count.

    Anything else runs code that is not ours, and so might answer by chance, or by the other rows of its batch.
    """
    return all(map(_is_known, nested_values(model)))


def _is_known(value: Any) -> bool:
    if type(value) in _LEAVES or isinstance(value, (np.generic, *_DESCRIPTIONS)):
        return True
    return is_listed(value if isinstance(value, type) else type(value))
