"""The options shared by the estimators that train a dense network."""

from collections.abc import Sequence

import numpy as np

from mt_bench.arrays import Array
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.methods.common.estimator import ConstrainedEstimator
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models import dense
from mt_bench.schema.encoding import encode, input_columns


class DenseEstimator(ConstrainedEstimator):
    hidden: Sequence[int]
    activation: dense.Activation
    learning_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int
    weights_: list[Array]

    def _check(self, data: TrainingData) -> None:
        check_layers(self.hidden)
        require_choice("activation", self.activation, dense.ACTIVATIONS)
        require_number("learning_rate", self.learning_rate, 0, above=True)
        require_number("weight_decay", self.weight_decay, 0)
        for name in ("batch_size", "max_epochs", "patience"):
            require_number(name, getattr(self, name), 1, whole=True)

    def _initial_weights(self, data: TrainingData, rng: np.random.Generator) -> list[Array]:
        return dense.initial_weights([len(input_columns(self.schema_)), *self.hidden, data.targets.shape[1]], rng)

    def _scores(self, rows: Array) -> Array:
        # In float32, the last digits of a prediction would depend on the other rows of its batch.
        return dense.predict(self.weights_, encode(self.schema_, rows, dtype=float), self.activation)


def check_layers(hidden: Sequence[int]) -> None:
    if not isinstance(hidden, tuple | list):
        raise InputError(f"hidden must be a list of layer widths, such as [128, 128], not {hidden!r}.")
    for width in hidden:
        require_number("Each width in hidden", width, 1, 8192, whole=True)


def default_row_loss(data: TrainingData) -> dense.RowLoss:
    return "cross_entropy" if data.n_classes else "mse"
