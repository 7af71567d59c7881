"""What every objective offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench._utils.docstrings import shares_parameters

KernelLoss = str | tuple[Any, ...]  # a name in `training.numba.losses.LOSS_CODES`, or that and its parameters

METHOD_PARAMETERS = """
    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        The labels in the user's units, with a class as its number.
    targets : ndarray of shape (n_rows, n_outputs)
        The labels as methods train on them.
    scores : ndarray of shape (n_rows, n_outputs)
        What a model computes, on the whole real line.
    outputs : ndarray of shape (n_rows, n_outputs)
        The scores through the inverse link.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_quantiles)
        A regression's predictions, in the user's units.
    weights : ndarray of shape (n_rows,)
        How much each row counts.
    rounded : bool, default=False
        Whether to give the predicted class, one-hot, in place of the probabilities.
    columns : ndarray of shape (n_rows, n_classes)
        Outputs in the form that `per_class` gives.
    tf : module
        TensorFlow, which only the caller imports. The other arguments are then tensors.
"""


class Objective(ABC):
    """The base class of objectives, which hold the link, the loss, its gradient and the valid labels.

    An objective is a frozen dataclass, fitted to the training labels. It relates four forms of an answer:

    - *labels* are as the user gives them, with a class as its number;
    - *targets* are the labels as methods train on them, with a column for each output;
    - *scores* are what a model computes, on the whole real line;
    - *outputs* are the scores through the inverse link, and so on the scale of the targets.

    To choose a built-in one, give its name as an estimator's `objective`. To use your own, name its class in the
    `objective_kind` of a regressor's subclass.

    Attributes
    ----------
    name : str or None
        Its name as the `objective` of an estimator, or None if every method takes it.
    loss_name : str
        The name of its loss among a run's scores.
    kernel_loss : str or tuple
        The name of its loss in the compiled training loops, with any parameters.
    classifies : bool
        Whether the labels are classes.
    has_log_link : bool
        Whether a score is the logarithm of an output, so that the objective takes an exposure.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import SquaredError
    >>> labels = np.array([10.0, 30.0])
    >>> objective = SquaredError.fit(labels, weights=np.ones(2))
    >>> objective.targets(labels).tolist()
    [[-1.0], [1.0]]
    >>> objective.explained(np.array([15.0, 25.0]), labels, weights=np.ones(2))
    0.75
    """

    kernel_loss: ClassVar[KernelLoss]
    name: Any = None
    loss_name: ClassVar[str] = "mse"
    classifies: ClassVar[bool] = False
    has_log_link: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def fit(cls, labels: Array, weights: Array) -> Self:
        """Fit the objective to the training labels. Labels that it cannot take raise an InputError.

        Returns
        -------
        Objective
            A new objective.
        """

    @property
    def n_outputs(self) -> int:
        """How many scores a model computes for each row."""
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
    @shares_parameters(METHOD_PARAMETERS)
    def targets(self, labels: Array) -> Array:
        """Convert labels to the form that methods train on.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The targets.
        """

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def labels(self, targets: Array) -> Array:
        """Convert targets back to labels.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels. Between two classes, it is the share of the second.
        """

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def outputs(self, scores: Array) -> Array:
        """Apply the inverse link.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The outputs.
        """

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def scores(self, outputs: Array) -> Array:
        """Apply the link.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The scores, kept finite.
        """

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def row_losses(self, scores: Array, targets: Array) -> Array:
        """Compute the loss on the scale of the targets.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's loss.
        """

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def gradient(self, scores: Array, targets: Array) -> Array:
        """Differentiate each row's loss by its scores. The training loops are tested against this.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The first derivatives.
        """

    @shares_parameters(METHOD_PARAMETERS)
    def curvature(self, scores: Array, targets: Array) -> Array:
        """Differentiate the loss twice. Only an objective that the boosters do not know by name needs this.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The second derivatives.
        """
        raise NotImplementedError

    @property
    def for_graphs(self) -> Any:
        """An object with the `tensor_` methods and no fitted state, so that one compiled loop serves all tables."""
        return type(self)

    @shares_parameters(METHOD_PARAMETERS)
    def tensor_outputs(self, tf: Any, scores: Tensor) -> Tensor:
        """Compute `outputs` in TensorFlow. Only an objective that such methods take needs this.

        Returns
        -------
        Tensor
            The outputs.
        """
        raise NotImplementedError

    @shares_parameters(METHOD_PARAMETERS)
    def tensor_losses(self, tf: Any, scores: Tensor, targets: Tensor) -> Tensor:
        """Compute `row_losses` in TensorFlow.

        Returns
        -------
        Tensor
            Each row's loss.
        """
        raise NotImplementedError

    @shares_parameters(METHOD_PARAMETERS)
    def tensor_per_class(self, tf: Any, scores: Tensor) -> Tensor:
        """Compute `per_class` of the outputs in TensorFlow.

        Returns
        -------
        Tensor
            The outputs as population constraints take them.
        """
        return scores

    @shares_parameters(METHOD_PARAMETERS)
    def predictions(self, scores: Array) -> Array:
        """Convert scores to what the user gets.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_columns)
            A number for each row, or a column for each class or quantile.
        """
        return self.labels(self.outputs(scores))

    @shares_parameters(METHOD_PARAMETERS)
    def intercept(self, targets: Array, weights: Array | None = None) -> Array:
        """Find the best constant model.

        Returns
        -------
        ndarray of shape (n_outputs,)
            The constant scores with the least loss.
        """
        return self.scores(np.average(targets, axis=0, weights=weights))

    @shares_parameters(METHOD_PARAMETERS)
    def losses(self, predictions: Array, labels: Array) -> Array:
        """Compute a regression's loss in the user's units.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's loss.
        """
        outputs = self.targets(predictions.ravel()).reshape(len(labels), -1)
        return self.loss_unit * self.row_losses(self.scores(outputs), self.targets(labels))

    @shares_parameters(METHOD_PARAMETERS)
    def explained(self, predictions: Array, labels: Array, weights: Array) -> float:
        """Compute the score `d2`, which is R² under squared error.

        Returns
        -------
        float
            The share of the best constant's loss that the predictions remove.
        """
        intercept = self.intercept(self.targets(labels), weights)
        constant = self.predictions(np.tile(intercept, (len(labels), 1)))
        loss = float(weights @ self.losses(predictions, labels))
        constant_loss = float(weights @ self.losses(constant, labels))
        if constant_loss > 1e-9 * loss:
            return 1 - loss / constant_loss
        return 0.0 if loss else 1.0  # the labels are constant

    @shares_parameters(METHOD_PARAMETERS)
    def feasible(self, targets: Array) -> Array:
        """Move adjusted targets into the range that the loss can take.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The nearest valid targets.
        """
        return targets

    @shares_parameters(METHOD_PARAMETERS)
    def linearised(self, targets: Array, weights: Array) -> Array:
        """Put the targets on the scale of the scores, to start a model from a least-squares fit.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            What that fit should predict.
        """
        return targets

    @shares_parameters(METHOD_PARAMETERS)
    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        """Convert outputs to the form that population constraints take.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            A column for each class. A regression's outputs stay as they are.
        """
        return outputs

    @shares_parameters(METHOD_PARAMETERS)
    def from_per_class(self, columns: Array) -> Array:
        """Undo `per_class`.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The outputs.
        """
        return columns
