"""Training with an offset, for any method: it is taken out of the labels, or for classes out of the weights.

docs/how-to/objectives.md says why that is the same as adding it to the scores.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Bounded, Constraint, ShapeConstraint, Slope
from mt_bench.errors import InputError, UnsupportedError, unknown
from mt_bench.estimators.labels import Labels, as_numbers
from mt_bench.estimators.support import is_built_in
from mt_bench.models.offset import Offset, checked_offsets
from mt_bench.objectives import BinaryLogLoss, Objective, Quantiles, SquaredError, Tweedie
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names

_WIDEST_RANGE = 50.0  # of logarithms or log-odds. A wider one is surely on another scale


class GivenOffsets(NamedTuple):
    """Each row's offset, under the name of its column."""

    values: pd.Series
    is_in_table: bool

    def described(self, objective: Objective) -> Offset:
        (column,) = Schema.infer(self.values.to_frame()).columns
        has_plain_link = not (objective.classifies or objective.has_log_link)
        return Offset(column, objective.unit if has_plain_link else 1.0, self.is_in_table)


def split_offsets(X: Any, offset: Any) -> tuple[Any, GivenOffsets | None]:
    """The features, and the offsets. `offset` may name a column of X."""
    if offset is None:
        return X, None
    table = as_table(X)
    if not isinstance(offset, str):
        name = "offset"
        while name in table.columns:
            name = f"_{name}"
        return X, GivenOffsets(pd.Series(checked_offsets(offset, len(table)), name=name), is_in_table=False)
    if not has_column_names(X) or offset not in table.columns:
        raise unknown("column for the offset:", offset, table.columns)
    values = pd.Series(checked_offsets(table[offset], len(table)), name=offset)
    return table.drop(columns=offset), GivenOffsets(values, is_in_table=True)


def require_suited(objective: Objective, constraints: Sequence[Constraint], offsets: GivenOffsets) -> None:
    if type(objective) not in (SquaredError, Quantiles, Tweedie, BinaryLogLoss):
        raise UnsupportedError("An offset needs a built-in objective for a number or for two classes. Leave it out.")
    has_link = objective.classifies or objective.has_log_link
    if has_link and np.ptp(offsets.values) > _WIDEST_RANGE:
        scale = "log-odds" if objective.classifies else "logarithm"
        raise InputError(
            f"The offset runs from {offsets.values.min():g} to {offsets.values.max():g}, but it must be on the scale "
            f"of the link. Give the {scale} of today's prediction."
        )
    for constraint in constraints:
        is_kept = isinstance(constraint, ShapeConstraint | Bounded) and is_built_in(type(constraint))
        if not is_kept or (has_link and isinstance(constraint, Slope)):
            raise UnsupportedError(
                f"{constraint} cannot be kept beside an offset, which moves each row's prediction after training. "
                "Leave one of them out, or give the offset as a feature that is Increasing."
            )


def without_offsets(labels: Labels, offsets: GivenOffsets, objective: Objective, targets: Array) -> Labels:
    """The labels and weights under which a model learns what to add to the offsets.

    `objective` and `targets` are those of the `labels` as they came.
    """
    deviations = (offsets.values - offsets.values.mean()).to_numpy()[labels.is_known]
    weights = labels.weights.copy()
    if objective.classifies:
        weights[labels.is_known] *= _surprises(targets[:, 0], deviations, weights[labels.is_known])
        return labels._replace(weights=weights)
    numbers = as_numbers(labels.known)
    if isinstance(objective, Tweedie):
        weights[labels.is_known] *= np.exp((2 - objective.power) * deviations)
        return labels._replace(known=pd.Series(numbers / np.exp(deviations)), weights=weights)
    return labels._replace(known=pd.Series(numbers - deviations))


def _surprises(classes: Array, deviations: Array, weights: Array) -> Array:
    """How far each row's class is from the chance that its offset gives it, over the same for the mean offset.

    Among rows with these weights, the log-odds are the true ones less the offset's deviation from its mean. This is
    local case-control weighting (Fithian and Hastie, 2014).
    """

    def surplus(intercept: float) -> float:
        return float(weights @ (expit(intercept + deviations) - classes))

    intercept = brentq(surplus, -2 * _WIDEST_RANGE, 2 * _WIDEST_RANGE)
    against = 1 - 2 * classes  # turns log-odds of the second class into those of the row's other class
    return np.asarray(expit(against * (intercept + deviations)) / expit(against * intercept))
