"""What every objective offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from mt_bench._utils.arrays import Array, Tensor

KernelLoss = str | tuple[Any, ...]  # a name in `engines.numba.losses.LOSS_CODES`, or that and its parameters


class Objective(ABC):
    """A frozen dataclass, fitted to the training labels. It relates four forms of an answer:

    - *labels*, as the user gives them, with a class as its number;
    - *targets*, (rows, n_outputs): the labels as methods train on them;
    - *scores*, (rows, n_outputs): what a model computes, on the whole real line;
    - *outputs*: the scores through the inverse link, and so on the scale of the targets.
    """

    kernel_loss: ClassVar[KernelLoss]
    name: Any = None  # as in `objective=`, unless every method takes it
    loss_name: ClassVar[str] = "mse"
    classifies: ClassVar[bool] = False
    has_log_link: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        """The objective for these training labels. It raises an InputError for labels that it cannot take."""

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def unit(self) -> float:
        """What one unit of the targets is in the user's units."""
        return 1.0

    @property
    def loss_unit(self) -> float:
        """What one unit of the loss is in the user's units."""
        return self.unit**2

    @abstractmethod
    def targets(self, labels: Array) -> Array:
        """The targets that stand for `labels`."""

    @abstractmethod
    def labels(self, targets: Array) -> Array:
        """The inverse of `targets`. Between two classes it gives the share of the second."""

    @abstractmethod
    def outputs(self, scores: Array) -> Array:
        """The inverse link."""

    @abstractmethod
    def scores(self, outputs: Array) -> Array:
        """The link, kept finite."""

    @abstractmethod
    def row_losses(self, scores: Array, targets: Array) -> Array:
        """Each row's loss."""

    @abstractmethod
    def gradient(self, scores: Array, targets: Array) -> Array:
        """The derivative of each row's loss by its scores. The training loops are tested against it."""

    def curvature(self, scores: Array, targets: Array) -> Array:
        """The second derivative, for an objective that the boosters do not know by name."""
        raise NotImplementedError

    @property
    def for_graphs(self) -> Any:
        """What has the `tensor_` methods, and nothing of this table, so that one compiled loop serves all tables."""
        return type(self)

    def tensor_outputs(self, tf: Any, scores: Tensor) -> Tensor:
        """`outputs`, for an objective that the methods in TensorFlow take."""
        raise NotImplementedError

    def tensor_losses(self, tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        """`row_losses` in TensorFlow."""
        raise NotImplementedError

    def tensor_per_class(self, tf: Any, scores: Tensor) -> Tensor:
        """`per_class` of the outputs in TensorFlow."""
        return scores

    def predictions(self, scores: Array) -> Array:
        """What the user gets: a number for each row, or a probability for each row and class."""
        return self.labels(self.outputs(scores))

    def intercept(self, targets: Array, weights: Array | None = None) -> Array:
        """The constant scores with the least loss."""
        return self.scores(np.average(targets, axis=0, weights=weights))

    def losses(self, predictions: Array, labels: Array) -> Array:
        """Each row's loss, where a regression's predictions, its labels and the loss are all in the user's units."""
        outputs = self.targets(predictions.ravel()).reshape(len(labels), -1)
        return self.loss_unit * self.row_losses(self.scores(outputs), self.targets(labels))

    def explained(self, predictions: Array, labels: Array, weights: Array) -> float:
        """The share of the best constant's `losses` that the predictions remove."""
        constant = self.predictions(np.tile(self.intercept(self.targets(labels), weights), (len(labels), 1)))
        own, whole = (float(weights @ self.losses(each, labels)) for each in (predictions, constant))
        return 1 - own / whole if whole > 1e-9 * own else 0.0 if own else 1.0

    def feasible(self, targets: Array) -> Array:
        """The nearest targets that the loss can take."""
        return targets

    def linearised(self, targets: Array, weights: Array) -> Array:
        """The targets on the scale of the scores, for starting a model from a least-squares fit."""
        return targets

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        """Outputs as population constraints take them: with classes, a column for each, one-hot if `rounded`."""
        return outputs

    def from_per_class(self, columns: Array) -> Array:
        """The inverse of `per_class`."""
        return columns
