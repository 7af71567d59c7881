"""A quick additive model, with a value for each bin of each column, that shows the mean response along a column.

It is fitted by backfitting: each column in turn takes a Newton step on the objective's loss.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression

from mt_bench._utils.arrays import Array
from mt_bench.objectives import Objective, Quantiles
from mt_bench.schema.columns import Column, Schema
from mt_bench.training.data import TrainingData

_N_SWEEPS = 12
_MOST_CELLS = 1_000_000  # that are fitted, unless that leaves too few rows
_LEAST_ROWS = 5000
_MOST_BINS = 64  # of the column that is looked at
_MOST_OTHER_BINS = 16
_ROWS_PER_BIN = 15
_PRIOR_ROWS = 1.0  # made-up rows in each bin, which draw its value to 0
_LARGEST_STEP = 2.0  # of a score
_OUTLYING = 3.0  # times the size of a large residual, or the range of most labels
_DIFFERENCE = 1e-3  # of scores, for a curvature that the objective does not give


@dataclass(frozen=True)
class MeanResponse:
    """For each bin of a column, in rising order: a value that occurs in it, the score there, and that score's weight.

    The score's variance is about `dispersion` over its weight.
    """

    values: Array
    scores: Array
    weights: Array
    dispersion: float


@dataclass(frozen=True)
class _Bins:
    """The bins of a column's real values come first, with one of `middles` each. Gaps, codes and categories follow."""

    of_rows: Array
    middles: Array

    @classmethod
    def of(cls, values: Array, column: Column, most: int) -> "_Bins":
        is_real = ~column.is_off_scale(values) & (column.kind != "category")
        ascending = np.sort(values[is_real])
        starts = np.unique(ascending)
        if len(starts) > most:
            starts = np.unique(ascending[np.arange(most) * len(ascending) // most])
        firsts = np.searchsorted(ascending, starts)
        counts = np.diff(firsts, append=len(ascending))
        of_rows = np.searchsorted(starts, values, side="right") - 1
        of_rows[~is_real] = len(starts) + np.unique(values[~is_real], return_inverse=True)[1]
        return cls(of_rows, ascending[firsts + counts // 2])

    def sums(self, values: Array) -> Array:
        return np.bincount(self.of_rows, values)


def mean_response(data: TrainingData, schema: Schema, position: int, directions: Mapping[int, int]) -> MeanResponse:
    """Along the column at `position`, which is left free. The other columns keep their `directions`."""
    data = _without_far_labels(_affordable(data.labelled()))
    objective = _with_one_score(data.objective)
    n_bins = int(np.clip(len(data) // _ROWS_PER_BIN, 8, _MOST_BINS))
    all_bins = [
        _Bins.of(data.unfilled[:, other], column, n_bins if other == position else min(n_bins, _MOST_OTHER_BINS))
        for other, column in enumerate(schema.columns)
    ]
    effects = [np.zeros(bins.of_rows.max() + 1) for bins in all_bins]
    scores = np.full(len(data), objective.intercept(data.targets, data.weights).item())

    for _ in range(_N_SWEEPS):
        pulls, curvatures = _pulls_and_curvatures(objective, scores, data)
        prior = _PRIOR_ROWS * curvatures.mean()
        for other, (bins, effect) in enumerate(zip(all_bins, effects, strict=True)):
            masses = bins.sums(curvatures) + prior
            steps = (bins.sums(pulls) - prior * effect) / masses
            wanted = effect + steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
            n_real = len(bins.middles)
            if other != position and directions.get(other) and n_real:
                rises = directions[other] > 0
                wanted[:n_real] = isotonic_regression(wanted[:n_real], weights=masses[:n_real], increasing=rises).x
            moves = (wanted - effect)[bins.of_rows]
            effect[:] = wanted
            scores += moves
            pulls -= curvatures * moves  # so that the next column sees what is left

    pulls, curvatures = _pulls_and_curvatures(objective, scores, data)
    bins = all_bins[position]
    real = slice(len(bins.middles))
    masses = bins.sums(curvatures) + _PRIOR_ROWS * curvatures.mean()
    dispersion = float((pulls**2).sum() / curvatures.sum())
    return MeanResponse(bins.middles, effects[position][real], masses[real], dispersion)


def _affordable(data: TrainingData) -> TrainingData:
    most_rows = max(_MOST_CELLS // data.rows.shape[1], _LEAST_ROWS)
    if len(data) <= most_rows:
        return data
    return data.take(np.random.default_rng(0).choice(len(data), most_rows, replace=False))


def _without_far_labels(data: TrainingData) -> TrainingData:
    """Move wild labels in. They would shift the first fit so far that no residual tells them from the rest."""
    low, high = np.quantile(data.targets, [0.05, 0.95])
    if data.objective.classifies or data.objective.has_log_link or low == high:
        return data
    reach = _OUTLYING * (high - low)
    return replace(data, targets=data.targets.clip(low - reach, high + reach))


def _with_one_score(objective: Objective) -> Objective:
    """The middle one of several quantiles speaks for all."""
    if isinstance(objective, Quantiles):
        return objective.alone(objective.levels[len(objective.levels) // 2])
    return objective


def _pulls_and_curvatures(objective: Objective, scores: Array, data: TrainingData) -> tuple[Array, Array]:
    """Each row's weighted negative gradient and second derivative. An outlying label pulls no harder than a far one."""
    at = scores[:, None]
    gradients = objective.gradient(at, data.targets)
    try:
        curvatures = objective.curvature(at, data.targets)
    except NotImplementedError:
        curvatures = (objective.gradient(at + _DIFFERENCE, data.targets) - gradients) / _DIFFERENCE
    # A floor keeps the steps finite where the loss is straight.
    curvatures = np.maximum(curvatures[:, 0], 1e-3 * curvatures.mean() if curvatures.mean() > 0 else 1.0)
    pulls = -gradients[:, 0]

    if not objective.classifies:
        residuals = pulls * np.sqrt(data.weights / curvatures)
        for side in (residuals > 0, residuals < 0):
            if side.any():
                sizes = np.abs(residuals[side])
                pulls[side] *= np.minimum(_OUTLYING * np.quantile(sizes, 0.9) / sizes, 1)
    return pulls * data.weights, curvatures * data.weights
