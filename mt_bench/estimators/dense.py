"""The options shared by the estimators that train a dense network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.models import dense
from mt_bench.models.base import Encoded, Weighted
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import INPUTS, Inputs, dense_encoder
from mt_bench.training.initial_weights import initial_weights


class DenseEstimator(ConstrainedEstimator):
    """The base of the MLP, SBR and Moving Targets. Each declares these options itself, with its own defaults.

    Parameters
    ----------
    hidden : list of int, default=(128, 128)
        The width of each hidden layer.
    activation : {"relu", "silu", "tanh"}, default="relu"
        The activation of the hidden layers.
    learning_rate : float, default=1e-3
        Adam's rate.
    weight_decay : float, default=0.0
        Adam's decoupled weight decay.
    batch_size : int, default=32
        The number of rows in one step.
    max_epochs : int, default=1000
        The most passes over the training rows.
    patience : int, default=50
        Training stops after this many epochs without a gain on the held-out rows, and the best epoch is kept.
    validation_fraction : float, default=0.2
        The share of the rows that is held out, up to 0.9. With 0, the training rows choose the epoch.
    inputs : {"robust", "curves", "plain"}, default="robust"
        What the network sees. "robust" squeezes outliers, and gives each gap or code a flag. "curves" adds each
        number's rank, and ramps between the grades of a monotone column. "plain" is as in Giuliani's thesis:
        standardised values, with medians for gaps.

    Attributes
    ----------
    weights_ : list of ndarray
        The network's weight matrices and biases, layer by layer.
    """

    hidden: Sequence[int]
    activation: dense.Activation
    learning_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int
    inputs: Inputs

    def _check(self, data: TrainingData) -> None:
        check_layers(self.hidden)
        require_choice("activation", self.activation, dense.ACTIVATIONS)
        require_choice("inputs", self.inputs, INPUTS)
        require_number("learning_rate", self.learning_rate, 0, above=True)
        require_number("weight_decay", self.weight_decay, 0)
        for name in ("batch_size", "max_epochs", "patience"):
            require_number(name, getattr(self, name), 1, whole=True)

    @property
    def learns_states(self) -> bool:  # type: ignore[override]
        return self.inputs != "plain"

    def _input_rows(self, data: TrainingData) -> Array:
        """The rows with their gaps and codes, if the network learns those, and else filled."""
        return data.unfilled if self.learns_states else data.rows

    def _new_encoder(self, data: TrainingData) -> Encoder:
        return dense_encoder(self.schema_, data.labelled().unfilled, self._shapes, self.inputs)

    def _initial_weights(self, encoder: Encoder, data: TrainingData, rng: np.random.Generator) -> list[Array]:
        return initial_weights([len(encoder.sources), *self.hidden, data.objective.n_outputs], rng)

    def _network_model(self, encoder: Encoder, weights: list[Array]) -> Encoded:
        return Encoded(encoder, dense.Networks(((self.activation, weights),)))

    @property
    def weights_(self) -> list[Array]:
        model: Any = self.model_.members[0] if isinstance(self.model_, Weighted) else self.model_
        _, weights = model.function.members[0]
        return list(weights)


def check_layers(hidden: Sequence[int]) -> None:
    if not isinstance(hidden, tuple | list):
        raise InputError(f"hidden must be a list of layer widths, such as [128, 128], not {hidden!r}.")
    for width in hidden:
        require_number("Each width in hidden", width, 1, 8192, whole=True)
