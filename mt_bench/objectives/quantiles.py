"""The pinball loss, whose minimiser is a quantile."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.objectives.base import KernelLoss, Objective

NEAR = 0.3  # in targets: an error below this stiffens a tree's step no further


@dataclass(frozen=True)
class Quantiles(Objective):
    """A score for each of the ascending `levels`, each trained by itself and moved by its `shifts`.

    A row's predictions are sorted, so they never cross. Sorting keeps any direction that all of them have.

    >>> Quantiles((0.1, 0.9), shifts=(0.0, 0.0)).predictions(np.array([[2.0, 1.0]])).tolist()
    [[1.0, 2.0]]
    """

    levels: tuple[float, ...] = (0.5,)
    centre: float = 0.0
    spread: float = 1.0
    shifts: tuple[float, ...] = (0.0,)

    name, loss_name = "quantile", "pinball"

    @classmethod
    def fit(cls, labels: Array, weights: Array, levels: tuple[float, ...] = (0.5,)) -> Self:
        # The middle of the labels sets their unit, as a long tail says nothing about most quantiles.
        low, centre, high = (_quantile(labels, level, weights) for level in (0.16, 0.5, 0.84))
        spread = (high - low) / 2 or float(np.average(np.abs(labels - centre), weights=weights)) or 1.0
        return cls(levels, centre, spread, (0.0,) * len(levels))

    def alone(self, level: float) -> Self:
        return replace(self, levels=(level,), shifts=(0.0,))

    def calibrated(self, scores: Array, targets: Array, weights: Array) -> Self:
        """With the shifts under which each level's share of these targets lies below it."""
        errors = (targets - scores).T
        return replace(self, shifts=tuple(map(_quantile, errors, self.levels, [weights] * len(errors))))

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        (level,) = self.levels
        return "pinball", level

    @property
    def unit(self) -> float:
        return self.spread

    @property
    def loss_unit(self) -> float:
        return self.spread

    def targets(self, labels: Array) -> Array:
        return ((labels - self.centre) / self.spread)[:, None]

    def labels(self, targets: Array) -> Array:
        return np.asarray((targets[:, 0] if targets.shape[1] == 1 else targets) * self.spread + self.centre)

    def outputs(self, scores: Array) -> Array:
        return np.sort(scores + self.shifts, axis=1)

    def scores(self, outputs: Array) -> Array:
        return np.asarray(outputs - self.shifts)

    def intercept(self, targets: Array, weights: Array | None = None) -> Array:
        return self.scores(np.array([_quantile(targets[:, 0], level, weights) for level in self.levels]))

    def row_losses(self, scores: Array, targets: Array) -> Array:
        errors = self.outputs(scores) - targets
        return np.asarray((errors * ((errors > 0) - np.array(self.levels))).mean(axis=1))

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.asarray((self.outputs(scores) > targets) - np.array(self.levels)) / len(self.levels)

    def curvature(self, scores: Array, targets: Array) -> Array:
        """The loss has none. This is that of the parabola with the same slope, whose lowest point is the target."""
        distances = np.maximum(np.abs(self.outputs(scores) - targets), NEAR)
        return np.asarray(np.abs(self.gradient(scores, targets)) / distances)


def _quantile(values: Array, level: float, weights: Array | None) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
