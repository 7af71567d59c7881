"""Reading the labels that an estimator is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.schema.columns import category_key
from mt_bench.tables.conforming import known_categories

_MOST_ORDERED = 100


def as_numbers(labels: pd.Series) -> Array:
    try:
        return np.asarray(labels.to_numpy(dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"A regression target must be numeric ({error}). Use a classifier.") from None


def ordered_classes(labels: pd.Series, order: Sequence[Any] | None) -> tuple[Array, Array]:
    """The classes that occur, from the lowest, and each label's number among them."""
    if order is not None:
        labels = _in_order(labels, order)
    if not (isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered):
        if (labels := labels.astype(object).infer_objects()).dtype.kind not in "biuf":
            raise InputError(
                "Text has no order of its own. Give order=lowest_first, or pass y as "
                "pd.Categorical(y, lowest_first, ordered=True)."
            )
        labels = labels.astype("category")
    used = labels.cat.remove_unused_categories().cat
    if len(used.categories) > _MOST_ORDERED:
        raise InputError(f"y has {len(used.categories):,} classes, over the limit of {_MOST_ORDERED}. Use a regressor.")
    return used.categories.to_numpy(), used.codes.to_numpy(np.int64)


def _in_order(labels: pd.Series, order: Sequence[Any]) -> pd.Series:
    if not isinstance(order, list | tuple) or len(set(order)) < len(order):
        raise InputError(f"order must list each class once, from the lowest, not {order!r}.")
    classes = known_categories(labels.astype(object).map(category_key), order)
    if classes.isna().any():
        raise InputError(f"y has the class {labels[classes.isna()].iloc[0]!r}, which order lacks. Add it there.")
    return classes.astype(pd.CategoricalDtype(list(order), ordered=True))
