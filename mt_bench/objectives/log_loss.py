"""The log loss, for two classes and for more. Targets may be probabilities as well as classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, softmax

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.objectives.base import Objective

_SMALLEST = 1e-12  # of a probability whose score is wanted


class LogLoss(Objective):
    """−Σ target · log(probability), over the classes."""

    n_classes: int
    kernel_loss = "cross_entropy"
    loss_name = "log_loss"
    classifies = True

    def row_losses(self, scores: Array, targets: Array) -> Array:
        logarithms = np.log(np.maximum(self.per_class(self.outputs(scores)), 1e-15))
        return np.asarray(-(self.per_class(targets) * logarithms).sum(axis=1))

    def gradient(self, scores: Array, targets: Array) -> Array:
        return np.asarray(self.outputs(scores) - targets)

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        return np.eye(self.n_classes)[outputs.argmax(axis=1)] if rounded else outputs


@dataclass(frozen=True)
class BinaryLogLoss(LogLoss):
    """The log loss of two classes, which is the default for such a target.

    The one score is the log-odds of the second class. Targets may be probabilities as well as classes.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import BinaryLogLoss
    >>> BinaryLogLoss().predictions(np.log([[3.0]])).round(9).tolist()
    [[0.25, 0.75]]
    """

    n_classes = 2

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        return cls()

    def targets(self, labels: Array) -> Array:
        return labels[:, None].astype(float)

    def labels(self, targets: Array) -> Array:
        return targets[:, 0]

    def outputs(self, scores: Array) -> Array:
        return np.asarray(expit(scores))

    def scores(self, outputs: Array) -> Array:
        clipped = np.clip(outputs, _SMALLEST, 1 - _SMALLEST)
        return np.asarray(np.log(clipped) - np.log1p(-clipped))

    def predictions(self, scores: Array) -> Array:
        return np.asarray(expit(np.column_stack([-scores, scores])))  # 1 − p would lose a small probability's digits

    def linearised(self, targets: Array, weights: Array) -> Array:
        # The tangent of the logit at the base rate, made less steep where a class is rare.
        rate = np.clip(np.average(targets[:, 0], weights=weights), 1e-3, 1 - 1e-3)
        return np.asarray(logit(rate) + (targets - rate) / max(rate * (1 - rate), 0.05))

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        return super().per_class(np.column_stack([1 - outputs, outputs]), rounded=rounded)

    def from_per_class(self, columns: Array) -> Array:
        return columns[:, 1:]

    @staticmethod
    def tensor_outputs(tf: Any, scores: Tensor) -> Tensor:
        return tf.sigmoid(scores)

    @staticmethod
    def tensor_losses(tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        return tf.reduce_sum(tf.nn.softplus(scores) - targets * scores, axis=1)

    @staticmethod
    def tensor_per_class(tf: Any, scores: Tensor) -> Tensor:
        return tf.nn.softmax(tf.pad(scores, [[0, 0], [1, 0]]))


@dataclass(frozen=True)
class MulticlassLogLoss(LogLoss):
    """The log loss of more than two unordered classes, which is the default for such a target.

    Each class has a score, and their softmax gives the probabilities. There is no single output that could rise or
    fall, so it takes no shape constraint.

    Parameters
    ----------
    n_classes : int
        How many classes there are.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import MulticlassLogLoss
    >>> MulticlassLogLoss(3).predictions(np.log([[1.0, 2.0, 5.0]])).round(9).tolist()
    [[0.125, 0.25, 0.625]]
    """

    n_classes: int

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        return cls(int(labels.max()) + 1)

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def targets(self, labels: Array) -> Array:
        return np.eye(self.n_classes)[labels]

    def labels(self, targets: Array) -> Array:
        return np.asarray(targets @ np.arange(self.n_classes))

    def outputs(self, scores: Array) -> Array:
        return np.asarray(softmax(scores, axis=1))

    def scores(self, outputs: Array) -> Array:
        return np.asarray(np.log(np.clip(outputs, _SMALLEST, 1 - _SMALLEST)))

    def predictions(self, scores: Array) -> Array:
        return self.outputs(scores)

    @staticmethod
    def tensor_outputs(tf: Any, scores: Tensor) -> Tensor:
        return tf.nn.softmax(scores)

    @staticmethod
    def tensor_losses(tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        return -tf.reduce_sum(targets * tf.nn.log_softmax(scores), axis=1)

    tensor_per_class = tensor_outputs


def log_loss_for(n_classes: int) -> LogLoss:
    return BinaryLogLoss() if n_classes == 2 else MulticlassLogLoss(n_classes)
