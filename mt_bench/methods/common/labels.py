"""Reading the labels that an estimator is given."""

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.errors import InputError

_MOST_ORDERED = 100


def as_numbers(labels: pd.Series) -> Array:
    try:
        return np.asarray(labels.to_numpy(dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"A regression target must be numeric ({error}). Use a classifier.") from None


def ordered_classes(labels: pd.Series) -> tuple[Array, Array]:
    """The classes that occur, from the lowest, and each label's number among them."""
    if not (isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered):
        if (labels := labels.astype(object).infer_objects()).dtype.kind not in "biuf":
            raise InputError("Text has no order of its own. Pass y as pd.Categorical(y, lowest_first, ordered=True).")
        labels = labels.astype("category")
    used = labels.cat.remove_unused_categories().cat
    if len(used.categories) > _MOST_ORDERED:
        raise InputError(f"y has {len(used.categories):,} classes, over the limit of {_MOST_ORDERED}. Use a regressor.")
    return used.categories.to_numpy(), used.codes.to_numpy(np.int64)
