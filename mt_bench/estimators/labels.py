"""Reading the labels that an estimator is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length, column_or_1d

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.models.fitted import checked_exposure
from mt_bench.schema.columns import category_key
from mt_bench.tables.conforming import known_categories

_MOST_ORDERED = 100


class Labels(NamedTuple):
    known: pd.Series  # of the rows that have one
    is_known: Array
    weights: Array  # of all rows


class Outcomes(NamedTuple):
    """The labelled training rows, with their weights as given. A class counts as its position among the model's."""

    rows: Array
    weights: Array
    actual: Array
    expected: Array


def read_labels(y: Any, weights: Array, exposure: Any, *, has_log_link: bool) -> Labels:
    """With an `exposure`, a label becomes a rate, and its row's weight is multiplied by the exposure."""
    has_gaps = isinstance(y, pd.Series) and y.hasnans
    labels = column_or_1d(y.astype(object) if has_gaps else y, warn=True)
    check_consistent_length(weights, labels)
    is_known = ~pd.isna(labels)
    if not (is_known & (weights > 0)).any():
        raise InputError("No row has a target value. Supply some labelled rows.")
    known = pd.Series(labels[is_known]).infer_objects()
    if known.dtype.kind == "f" and np.isinf(known).any():
        raise InputError("Input y contains infinity. Replace that target value, or leave it blank.")
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        known = known.astype(dtype)
    if exposure is None:
        return Labels(known, is_known, weights)
    exposure = checked_exposure(exposure, has_log_link, len(weights))
    return Labels(pd.Series(as_numbers(known) / exposure[is_known]), is_known, weights * exposure)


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
        labels = labels.astype(object).infer_objects()
        if labels.dtype.kind not in "biuf":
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
