"""Taking out of a fitted estimator the names of the rare categories that it treats as unseen ones.

A rare category may be a person or a firm, and a model file may be passed on.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, FairnessConstraint, Interactions, Ordered
from mt_bench.schema.columns import NO_CATEGORY, Schema
from mt_bench.schema.encoder import Decoder
from mt_bench.schema.encoding import MAX_ONE_HOT
from mt_bench.schema.native import LEAST_ROWS


def forget_unused_categories(estimator: Any, rows: Array) -> None:
    """`rows` are the unfilled training rows. No prediction for one of them changes."""
    schema: Schema = estimator.schema_
    if any(isinstance(component, Decoder) for component in _components(estimator.model_)):
        return  # a learner of the user's reads the names itself
    columns = list(schema.columns)
    for position, column in enumerate(schema.columns):
        if column.kind != "category":
            continue
        n_needed = max(_n_common(rows[:, position]), _n_named(estimator.constraints_, schema, position))
        n_kept = _n_told_apart(estimator.predict_rows, rows, position, n_needed, len(column.categories))
        n_forgotten = len(column.categories) - n_kept
        if n_forgotten:
            kept = column.categories[:n_kept]
            columns[position] = dataclasses.replace(column, categories=kept, high=n_kept - 1, n_forgotten=n_forgotten)
    if tuple(columns) != schema.columns:
        trimmed = Schema(tuple(columns))
        vars(estimator).update({name: _with_schema(value, schema, trimmed) for name, value in vars(estimator).items()})


def _n_common(codes: Array) -> int:
    """Common categories stay, as the reports show each of them. Codes count from the commonest."""
    counts = np.bincount(codes[codes >= 0].astype(int))
    return int(np.clip(np.count_nonzero(counts >= LEAST_ROWS), 1, MAX_ONE_HOT))


def _n_named(constraints: Sequence[Constraint], schema: Schema, position: int) -> int:
    """How many of a column's categories its constraints need."""
    count = 0
    for constraint in constraints:
        if isinstance(constraint, FairnessConstraint | Interactions):  # these take the categories from the rows at hand
            continue
        if position not in map(schema.position, constraint.features):
            continue
        if not isinstance(constraint, Ordered):  # a user's own may ask for any of them
            return len(schema.columns[position].categories)
        count = max(count, int(constraint.codes(schema).max()) + 1)
    return count


def _n_told_apart(predict: Callable[[Array], Array], rows: Array, position: int, least: int, most: int) -> int:
    """The count of categories up to the rarest whose rows would get other predictions if it were unseen."""
    codes = rows[:, position]
    end = most
    n_tried = 1  # it doubles, as most models tell the very rarest apart and some tell none
    while end > least:
        start = max(end - n_tried, least)
        as_given = rows[(codes >= start) & (codes < end)]
        as_unseen = as_given.copy()
        as_unseen[:, position] = NO_CATEGORY
        if len(as_given):
            differs = (predict(as_given) != predict(as_unseen)).reshape(len(as_given), -1).any(axis=1)
            if differs.any():
                return int(as_given[differs, position].max()) + 1
        end = start
        n_tried *= 2
    return end


def _is_frozen_data(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and value.__dataclass_params__.frozen  # type: ignore[attr-defined]


def _children(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


def _components(value: Any) -> Iterator[Any]:
    """A model, and all that it is made of."""
    yield value
    if type(value) is tuple:
        for item in value:
            yield from _components(item)
    elif _is_frozen_data(value) and not isinstance(value, Schema):
        for child in _children(value).values():
            yield from _components(child)


def _with_schema(value: Any, old: Schema, new: Schema) -> Any:
    """A model with `new` wherever it has `old`."""
    if value is old:
        return new
    if not any(component is old for component in _components(value)):
        return value
    if type(value) is tuple:
        return tuple(_with_schema(item, old, new) for item in value)
    children = {name: _with_schema(child, old, new) for name, child in _children(value).items()}
    return dataclasses.replace(value, **children)
