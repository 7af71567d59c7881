"""The Poisson, Gamma and Tweedie deviances, with a log link."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.errors import InputError
from mt_bench.objectives.base import KernelLoss, Objective

REACH = 30.0  # of a score: a prediction lies within e to this power of the mean label
_SMALLEST = 1e-12  # of an output whose score is wanted


@dataclass(frozen=True)
class Tweedie(Objective):
    """The deviance of labels whose variance is their mean to the `power`: 1 is Poisson and 2 is Gamma.

    A target is the label over the mean label, and a score is the logarithm of that.

    >>> objective = Tweedie.fit(np.array([0.0, 4.0]), np.ones(2), power=1.0)
    >>> objective.predictions(np.log([[1.5]])).round(9).tolist()
    [3.0]
    """

    power: float = 1.5
    mean: float = 1.0

    loss_name = "deviance"
    has_log_link = True

    @classmethod
    def fit(cls, labels: Array, weights: Array, power: float = 1.5) -> Self:
        name = cls(power).name
        if (labels < 0).any():
            raise InputError(f"The {name} objective takes no target below 0, such as {labels.min():g}. Correct it.")
        if power == 2 and not labels.all():
            raise InputError("The gamma objective takes no target of 0. Leave those rows out, or use tweedie.")
        if not (mean := float(np.average(labels, weights=weights))) > 0:
            raise InputError(f"The {name} objective needs some target above 0. Supply such rows.")
        return cls(float(power), mean)

    @property
    def name(self) -> str:
        return "poisson" if self.power == 1 else "gamma" if self.power == 2 else "tweedie"

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        return "tweedie", self.power

    @property
    def for_graphs(self) -> Self:
        return replace(self, mean=1.0)

    @property
    def unit(self) -> float:
        return self.mean

    @property
    def loss_unit(self) -> float:
        return float(self.mean ** (2 - self.power))

    def targets(self, labels: Array) -> Array:
        return (labels / self.mean)[:, None]

    def labels(self, targets: Array) -> Array:
        return np.asarray(targets[:, 0] * self.mean)

    def outputs(self, scores: Array) -> Array:
        return np.asarray(np.exp(np.clip(scores, -REACH, REACH)))

    def scores(self, outputs: Array) -> Array:
        return np.asarray(np.log(np.maximum(outputs, _SMALLEST)))

    def feasible(self, targets: Array) -> Array:
        return np.asarray(np.maximum(targets, 1e-6 if self.power == 2 else 0))

    def row_losses(self, scores: Array, targets: Array) -> Array:
        y, mean, p = targets[:, 0], self.outputs(scores)[:, 0], self.power
        if p == 1:
            half = xlogy(y, y / mean) - y + mean
        elif p == 2:
            half = y / mean - np.log(y / mean) - 1
        else:
            half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        return np.asarray(2 * np.maximum(half, 0))

    def gradient(self, scores: Array, targets: Array) -> Array:
        mean = self.outputs(scores)
        return np.asarray(2 * (mean - targets) * mean ** (1 - self.power))

    def curvature(self, scores: Array, targets: Array) -> Array:
        mean, p = self.outputs(scores), self.power
        return np.asarray(2 * ((2 - p) * mean + (p - 1) * targets) * mean ** (1 - p))

    def tensor_outputs(self, tf: Any, scores: Tensor) -> Tensor:
        return tf.exp(tf.clip_by_value(scores, -REACH, REACH))

    def tensor_losses(self, tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        y, mean, p = targets, self.tensor_outputs(tf, scores), self.power
        # A padded or an unlabelled row has the target 0 and no weight, and must still have a finite loss.
        logarithm = tf.math.log(tf.maximum(y, _SMALLEST)) - scores
        if p == 1:
            half = y * logarithm - y + mean
        elif p == 2:
            half = y / mean - logarithm - 1
        else:
            half = y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        return 2 * tf.reduce_sum(half, axis=1)

    def tensor_per_class(self, tf: Any, scores: Tensor) -> Tensor:
        return self.tensor_outputs(tf, scores)
