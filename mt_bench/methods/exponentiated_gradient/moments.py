"""Our fairness constraints as fairlearn's `Moment`s, which allow exactly the same classifiers.

fairlearn's own moments limit how far each group's rate is from the overall rate. With two groups that is a fixed share
of the gap between them, so a bound translates exactly. Anything else becomes a `LinearMoment`.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import reductions

from mt_bench._utils.arrays import Array
from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, PopulationConstraint, Totals
from mt_bench.errors import UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData

_MOST_SUMMED_GAPS = 8  # a sum of n sizes takes 2ⁿ inequalities
_ROUNDING = 1e-9


def moment_for(constraints: Sequence[PopulationConstraint], schema: Schema, data: TrainingData) -> tuple[Any, Array]:
    """A moment for all the constraints on these labelled rows, and the `sensitive_features` that go with it."""
    all_totals = [data.totals(constraint, schema) for constraint in constraints]
    if len(constraints) == 1:
        own = _own_moment(constraints[0], all_totals[0], data.learner_labels.astype(int))
        if own is not None:
            return own
    inequalities = [_inequalities(totals) for totals in all_totals]
    coefficients = np.vstack([coefficients for coefficients, _ in inequalities])
    bounds = np.concatenate([bounds for _, bounds in inequalities])
    return LinearMoment(coefficients, bounds), np.zeros(len(data), int)


def _own_moment(constraint: PopulationConstraint, totals: Totals, labels: Array) -> tuple[Any, Array] | None:
    """fairlearn's moment and each row's group, if the constraint compares just two groups."""
    if isinstance(constraint, DIDI) and len(totals.sizes) == 2:
        gap = totals.bound / 2  # the index counts the gap once for each class
        return reductions.DemographicParity(difference_bound=_from_overall_rate(gap, totals.groups)), totals.groups

    if not isinstance(constraint, EqualOpportunity | EqualizedOdds):
        return None
    is_compared = np.abs(totals.contrast).sum(axis=0)[totals.groups] > 0
    groups = np.zeros(len(labels), int)
    bounds = {}
    for label in np.unique(labels[is_compared]):
        is_of_class = labels == label
        cells, groups[is_of_class] = np.unique(totals.groups[is_of_class], return_inverse=True)
        if len(cells) != 2 or not is_compared[is_of_class].all():
            return None
        bounds[int(label)] = _from_overall_rate(totals.bound, groups[is_of_class])

    if len(bounds) == 2:
        return _EqualizedOdds(bounds), groups
    if 1 in bounds:
        return reductions.TruePositiveRateParity(difference_bound=bounds[1]), groups
    if 0 in bounds:
        return reductions.FalsePositiveRateParity(difference_bound=bounds[0]), groups
    return None


def _from_overall_rate(gap: float, groups: Array) -> float:
    """How far the smaller of two groups is from the overall rate, when their rates are `gap` apart."""
    return float(gap * np.bincount(groups).max() / len(groups))


class _EqualizedOdds(reductions.EqualizedOdds):
    """With a bound for each true class, as the groups' shares differ between the classes."""

    def __init__(self, bound_by_label: dict[int, float]) -> None:
        super().__init__()
        self._bound_by_event = {f"label={label}": bound for label, bound in bound_by_label.items()}

    def bound(self) -> pd.Series:
        events = self.index.get_level_values("event")
        return pd.Series([self._bound_by_event[event] for event in events], self.index)


def _inequalities(totals: Totals) -> tuple[Array, Array]:
    """The limit as `coefficients @ chances <= bounds`, with the rows' chances of the second class.

    The gaps of the first class are those of the second with their signs changed.
    """
    gaps = (totals.contrast / totals.sizes)[:, totals.groups]
    if totals.summed:
        if len(gaps) > _MOST_SUMMED_GAPS:
            raise UnsupportedError(
                f"ExponentiatedGradient takes {totals.name} for up to {_MOST_SUMMED_GAPS} groups, not {len(gaps)}. "
                "Merge some, or use Moving Targets."
            )
        # A sum of sizes is the largest of the sums with every choice of signs.
        signs = np.array(list(itertools.product((1, -1), repeat=len(gaps))))
        coefficients = 2 * signs @ gaps
    else:
        coefficients = gaps  # every pair of groups is there in both orders
    # One `eps` suits all moments if their rows weigh alike, so each is scaled to the size of a gap between two groups.
    scales = np.abs(coefficients).sum(axis=1) / 2
    scales[scales < _ROUNDING] = 1.0  # there the gaps cancel
    return coefficients / scales[:, None], totals.bound / scales


class LinearMoment(reductions.ClassificationMoment):
    """The limits `coefficients @ predictions <= bounds`, where a prediction is 0 or 1."""

    def __init__(self, coefficients: Array, bounds: Array) -> None:
        super().__init__()
        self._coefficients = coefficients
        self._bounds = bounds

    def load_data(self, X: Any, y: Any, *, sensitive_features: Any = None) -> None:
        super().load_data(X, pd.Series(y))

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self._bounds))

    def default_objective(self) -> Any:
        return reductions.ErrorRate()

    def gamma(self, predictor: Callable[[Any], Array]) -> pd.Series:
        return pd.Series(self._coefficients @ predictor(self.X))

    def bound(self) -> pd.Series:
        return pd.Series(self._bounds)

    def project_lambda(self, lambda_vec: pd.Series) -> pd.Series:
        return lambda_vec

    def signed_weights(self, lambda_vec: pd.Series) -> pd.Series:
        """What a row gains by the second class, on the scale on which an error costs 1."""
        return pd.Series(-self.total_samples * lambda_vec.to_numpy() @ self._coefficients)
