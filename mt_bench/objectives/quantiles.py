"""The pinball loss, whose minimiser is a quantile."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.objectives.base import METHOD_PARAMETERS, KernelLoss, Objective

NEAR = 0.3  # in targets: an error below this stiffens a tree's step no further


@dataclass(frozen=True)
class Quantiles(Objective):
    """The pinball loss of one or more quantiles: the objective `quantile`.

    Each level has a model of its own. A row's predictions are sorted, so they never cross, and sorting keeps any
    direction that all of them have. The coverage is right on average over rows like the training rows, not for each
    row. It takes no fairness constraint.

    Its scores are `pinball`, `d2`, `below_LEVEL` and `coverage`.

    Parameters
    ----------
    levels : tuple of float, default=(0.5,)
        The quantiles, between 0 and 1 and in rising order.
    centre : float, default=0.0
        The median of the training labels.
    spread : float, default=1.0
        Half the distance between their quantiles 0.16 and 0.84.
    shifts : tuple of float, default=(0.0,)
        What is added to each level's score, so that its share of the held-out labels lies below it.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import Quantiles
    >>> Quantiles((0.1, 0.9), shifts=(0.0, 0.0)).predictions(np.array([[2.0, 1.0]])).tolist()
    [[1.0, 2.0]]
    """

    levels: tuple[float, ...] = (0.5,)
    centre: float = 0.0
    spread: float = 1.0
    shifts: tuple[float, ...] = (0.0,)

    name = "quantile"
    loss_name = "pinball"

    @classmethod
    @shares_parameters(METHOD_PARAMETERS)
    def fit(cls, labels: Array, weights: Array, levels: tuple[float, ...] = (0.5,)) -> Self:
        """Fit the objective to the training labels.

        Parameters
        ----------
        levels : tuple of float, default=(0.5,)
            The quantiles, in rising order.

        Returns
        -------
        Quantiles
            A new objective, with no shifts.
        """
        # The middle of the labels sets their unit, as a long tail says nothing about most quantiles.
        low, centre, high = (_quantile(labels, level, weights) for level in (0.16, 0.5, 0.84))
        spread = (high - low) / 2
        if spread == 0:  # most labels are equal
            spread = float(np.average(np.abs(labels - centre), weights=weights)) or 1.0
        return cls(levels, centre, spread, (0.0,) * len(levels))

    def alone(self, level: float) -> Self:
        """Make the objective that one level's model trains under.

        Parameters
        ----------
        level : float
            The quantile.

        Returns
        -------
        Quantiles
            That level alone, in the same units and with no shift.
        """
        return replace(self, levels=(level,), shifts=(0.0,))

    @shares_parameters(METHOD_PARAMETERS)
    def calibrated(self, scores: Array, targets: Array, weights: Array) -> Self:
        """Set the shifts from held-out scores.

        Returns
        -------
        Quantiles
            A copy under which each level's share of these targets lies below it.
        """
        errors = (targets - scores).T
        shifts = [_quantile(column, level, weights) for column, level in zip(errors, self.levels, strict=True)]
        return replace(self, shifts=tuple(shifts))

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        """The name and the parameters of its loss in the compiled training loops."""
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
        if targets.shape[1] == 1:
            targets = targets[:, 0]
        return np.asarray(targets * self.spread + self.centre)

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
        # The loss has none. This is that of the parabola with the same slope, whose lowest point is the target.
        distances = np.maximum(np.abs(self.outputs(scores) - targets), NEAR)
        return np.asarray(np.abs(self.gradient(scores, targets)) / distances)


def _quantile(values: Array, level: float, weights: Array | None) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
