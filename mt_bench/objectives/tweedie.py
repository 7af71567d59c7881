"""The Poisson, Gamma and Tweedie deviances, with a log link."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from mt_bench._utils.arrays import Array, Tensor
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.errors import InputError
from mt_bench.objectives.base import METHOD_PARAMETERS, KernelLoss, Objective

REACH = 30.0  # of a score: a prediction lies within e to this power of the mean label
_SMALLEST = 1e-12  # of an output whose score is wanted


@dataclass(frozen=True)
class Tweedie(Objective):
    """The deviance of counts or amounts with a log link: the objectives `poisson`, `gamma` and `tweedie`.

    A target is the label over the mean label, and a score is the logarithm of that. So a prediction is above 0.
    Constraints bind the prediction, unless they have `scale="log"`. With an exposure, the label is the user's target
    over the exposure, and the row's weight is multiplied by the exposure. For Poisson that equals an offset.

    Its scores are `deviance`, `d2` and `actual_over_expected`.

    Parameters
    ----------
    power : float, default=1.5
        The labels' variance grows as their mean to this power, which is from 1 to 2. At 1 it is Poisson, for counts.
        At 2 it is Gamma, for amounts above 0. Between them it is for amounts that may be 0.
    mean : float, default=1.0
        The weighted mean of the training labels.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import Tweedie
    >>> objective = Tweedie.fit(np.array([0.0, 4.0]), np.ones(2), power=1.0)
    >>> objective.name
    'poisson'
    >>> objective.predictions(np.log([[1.5]])).round(9).tolist()
    [3.0]
    """

    power: float = 1.5
    mean: float = 1.0

    loss_name = "deviance"
    has_log_link = True

    @classmethod
    @shares_parameters(METHOD_PARAMETERS)
    def fit(cls, labels: Array, weights: Array, power: float = 1.5) -> Self:
        """Fit the objective to the training labels. Labels that it cannot take raise an InputError.

        Parameters
        ----------
        power : float, default=1.5
            From 1 for Poisson to 2 for Gamma.

        Returns
        -------
        Tweedie
            A new objective.
        """
        name = cls(power).name
        if (labels < 0).any():
            raise InputError(f"The {name} objective takes no target below 0, such as {labels.min():g}. Correct it.")
        if power == 2 and not labels.all():
            raise InputError("The gamma objective takes no target of 0. Leave those rows out, or use tweedie.")
        mean = float(np.average(labels, weights=weights))
        if not mean > 0:
            raise InputError(f"The {name} objective needs some target above 0. Supply such rows.")
        return cls(float(power), mean)

    @property
    def name(self) -> str:
        """`poisson`, `gamma` or `tweedie`, by the power."""
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        """The name and the parameters of its loss in the compiled training loops."""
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
        y = targets[:, 0]
        mean = self.outputs(scores)[:, 0]
        if self.power == 1:
            half = xlogy(y, y / mean) - y + mean
        elif self.power == 2:
            half = y / mean - np.log(y / mean) - 1
        else:
            half = _half_deviance(y, mean, self.power)
        return np.asarray(2 * np.maximum(half, 0))

    def gradient(self, scores: Array, targets: Array) -> Array:
        mean = self.outputs(scores)
        return np.asarray(2 * (mean - targets) * mean ** (1 - self.power))

    def curvature(self, scores: Array, targets: Array) -> Array:
        mean = self.outputs(scores)
        p = self.power
        return np.asarray(2 * ((2 - p) * mean + (p - 1) * targets) * mean ** (1 - p))

    def tensor_outputs(self, tf: Any, scores: Tensor) -> Tensor:
        return tf.exp(tf.clip_by_value(scores, -REACH, REACH))

    def tensor_losses(self, tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        mean = self.tensor_outputs(tf, scores)
        # A padded or an unlabelled row has the target 0 and no weight, and must still have a finite loss.
        log_ratio = tf.math.log(tf.maximum(targets, _SMALLEST)) - scores
        if self.power == 1:
            half = targets * log_ratio - targets + mean
        elif self.power == 2:
            half = targets / mean - log_ratio - 1
        else:
            half = _half_deviance(targets, mean, self.power)
        return 2 * tf.reduce_sum(half, axis=1)

    def tensor_per_class(self, tf: Any, scores: Tensor) -> Tensor:
        return self.tensor_outputs(tf, scores)


def _half_deviance(y: Any, mean: Any, p: float) -> Any:
    """For a power `p` strictly between 1 and 2. It takes arrays and tensors alike."""
    return y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
