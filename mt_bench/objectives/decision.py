"""From a classifier's probabilities to the class that it predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_number, unknown
from mt_bench.schema.columns import category_key
from mt_bench.tables.conforming import known_categories


def class_position(classes: Sequence[Any], label: Any, role: str) -> int:
    """Where `label` stands among `classes`, however it is spelled. A message calls it the `role` class."""
    if not len(classes):
        raise InputError(f"A {role} class is for a target with classes. Leave it out.")
    match = known_categories(pd.Series([category_key(label)]), classes)[0]
    if pd.isna(match):
        raise unknown(f"{role} class", label, classes)
    return list(classes).index(match)


def check_threshold(threshold: float | None, n_classes: int) -> None:
    if threshold is None:
        return
    require_number("The threshold", threshold, 0, 1, above=True)
    if n_classes != 2:
        raise InputError("A threshold is for a target with two classes. Leave it out.")


def predicted_classes(probabilities: Array, threshold: float | None) -> Array:
    """Each row's class, by its column in `probabilities`.

    Without a `threshold` it is the likeliest one. With one, the second of two classes is predicted from that
    probability on.

    >>> predicted_classes(np.array([[0.9, 0.1], [0.7, 0.3]]), threshold=0.2).tolist()
    [0, 1]
    """
    if threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    return (probabilities[:, 1] >= threshold).astype(np.int64)
