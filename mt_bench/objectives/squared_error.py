"""Least squares."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.objectives.base import Objective


@dataclass(frozen=True)
class SquaredError(Objective):
    """Least squares, which is the default for a numeric target. Every method takes it.

    The loss is (score − target)² on standardised labels, so no result depends on the label's unit.

    Parameters
    ----------
    mean : float, default=0.0
        The weighted mean of the training labels.
    spread : float, default=1.0
        Their weighted standard deviation, or 1 if they are constant.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import SquaredError
    >>> objective = SquaredError.fit(np.array([10.0, 30.0]), np.ones(2))
    >>> objective.predictions(np.array([[0.5]])).tolist()
    [25.0]
    """

    mean: float = 0.0
    spread: float = 1.0

    kernel_loss = "mse"

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        mean = float(np.average(labels, weights=weights))
        spread = float(np.sqrt(np.average((labels - mean) ** 2, weights=weights)))
        labels_vary = np.ptp(labels[weights > 0]) > 0  # rounding can leave constant labels a tiny spread
        return cls(mean, spread if labels_vary else 1.0)

    @property
    def unit(self) -> float:
        return self.spread

    def targets(self, labels: Array) -> Array:
        return ((labels - self.mean) / self.spread)[:, None]

    def labels(self, targets: Array) -> Array:
        return np.asarray(targets[:, 0] * self.spread + self.mean)

    def outputs(self, scores: Array) -> Array:
        return scores

    def scores(self, outputs: Array) -> Array:
        return outputs

    def row_losses(self, scores: Array, targets: Array) -> Array:
        return np.asarray(((scores - targets) ** 2).sum(axis=1))

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.asarray(2 * (scores - targets))

    @staticmethod
    def tensor_outputs(tf: Any, scores: Tensor) -> Tensor:
        return scores

    tensor_per_class = tensor_outputs

    @staticmethod
    def tensor_losses(tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        errors = scores - targets
        return tf.reduce_sum(errors * errors, axis=1)
