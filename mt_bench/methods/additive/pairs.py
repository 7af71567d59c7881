"""Choosing the pairs of columns that get a table of their own."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Interactions
from mt_bench.methods.additive.axes import Axis
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData

_MOST_COLUMNS = 20  # of the strongest, among which pairs are looked for
_LEAST_GAIN = 0.004  # of the loss
_LEAST_EVIDENCE = 1.0  # standard deviations of what chance alone would gain
_LEAST_CURVATURE = 1e-6

Pair = tuple[int, int]  # the positions of two columns


@dataclass(frozen=True)
class Residuals:
    """Each row's weighted first and second derivative of the loss. `loss` is the sum over the rows."""

    gradients: Array
    curvatures: Array
    loss: float

    @classmethod
    def of(cls, data: TrainingData, scores: Array) -> "Residuals":
        objective = data.objective
        if objective.name:
            curvatures = objective.curvature(scores, data.targets)[:, 0]
        elif objective.classifies:
            chances = objective.outputs(scores)[:, 0]
            curvatures = chances * (1 - chances)
        else:
            curvatures = np.full(len(data), 2.0)
        gradients = objective.gradient(scores, data.targets)[:, 0]
        curvatures = curvatures.clip(min=_LEAST_CURVATURE)
        return cls(data.weights * gradients, data.weights * curvatures, float(data.row_losses(scores).sum()))

    @property
    def noise(self) -> float:
        """By how much a needless score lowers the loss, on average."""
        return float((self.gradients**2).sum() / self.curvatures.sum() / 2)


def declared_pairs(constraints: Sequence[Constraint], schema: Schema) -> list[Pair] | None:
    """Those that `Interactions` allows, or None if there is no such constraint."""
    for constraint in constraints:
        if isinstance(constraint, Interactions):
            groups = constraint.group_positions(schema)
            return sorted({pair for group in groups for pair in itertools.combinations(sorted(group), 2)})
    return None


def pairs_of_strongest(strengths: Array) -> list[Pair]:
    strongest = np.sort(np.argsort(-strengths, stable=True)[:_MOST_COLUMNS])
    return list(itertools.combinations(strongest.tolist(), 2))


def best_pairs(
    candidates: Sequence[Pair], axes: Sequence[Axis], row_bins: Sequence[Array], residuals: Residuals, most: int
) -> list[Pair]:
    """One after the other, the pair whose cells explain most of what is left of the held-out `residuals`."""
    gradients = residuals.gradients
    curvatures = residuals.curvatures

    def sums(pair: Pair, values: Array) -> Array:
        first, second = (axes[position].count for position in pair)
        cells = row_bins[pair[0]] * second + row_bins[pair[1]]
        return np.bincount(cells, values, first * second).reshape(first, second)

    masses = {pair: sums(pair, curvatures) + curvatures.mean() for pair in candidates}
    chosen: list[Pair] = []
    while masses and len(chosen) < most:
        gains = {pair: _clear_gain(sums(pair, gradients), mass, residuals.noise) for pair, mass in masses.items()}
        best = max(gains, key=lambda pair: gains[pair])
        if gains[best] <= _LEAST_GAIN * residuals.loss:
            break
        chosen.append(best)
        steps = sums(best, gradients) / masses.pop(best)
        gradients = gradients - curvatures * steps[row_bins[best[0]], row_bins[best[1]]]
    return chosen


def _clear_gain(gradients: Array, masses: Array, noise: float) -> float:
    """What a score for each cell takes off the loss, beyond a score for each bin and beyond chance."""
    steps = gradients / masses
    for axis in (0, 1) * 5:  # backfitting, as the two columns may be correlated
        steps = steps - np.average(steps, axis=axis, weights=masses, keepdims=True)
    gain = float((masses * steps**2).sum() / 2)
    n_free = (gradients.shape[0] - 1) * (gradients.shape[1] - 1)
    n_free = min(n_free, np.count_nonzero(gradients))
    if gain < noise * (n_free + _LEAST_EVIDENCE * math.sqrt(2 * n_free)):
        return 0.0
    return gain - noise * n_free


def main_effect(scores: Array, axis: Axis, other: Axis) -> Array:
    """The part of a pair's `scores` that `axis`, their first, explains alone.

    Where a step has a sign, it is only as much as all cells share. So what remains of the pair keeps that sign.
    """
    means = np.average(scores, axis=1, weights=other.weights)
    if axis.n_in_line < 2:
        return np.asarray(means)
    steps = np.diff(scores[: axis.n_in_line], axis=0)
    shared_steps = np.select(
        [axis.signs > 0, axis.signs < 0], [steps.min(axis=1), steps.max(axis=1)], np.diff(means[: axis.n_in_line])
    )
    along_line = np.append(0, np.cumsum(shared_steps))
    along_line += means[axis.usual_bin] - along_line[axis.usual_bin]
    return np.concatenate([along_line, means[axis.n_in_line :]])
