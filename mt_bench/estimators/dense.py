"""The options shared by the estimators that train a dense network."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.models import dense
from mt_bench.models.base import Encoded
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import INPUTS, Inputs, dense_encoder
from mt_bench.training.initial_weights import initial_weights


class DenseEstimator(ConstrainedEstimator):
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

    def _seen(self, data: TrainingData) -> Array:
        """The rows as this estimator takes them."""
        return data.unfilled if self.learns_states else data.rows

    def _new_encoder(self, data: TrainingData) -> Encoder:
        return dense_encoder(self.schema_, data.labelled().unfilled, self._shapes, self.inputs)

    def _initial_weights(self, encoder: Encoder, data: TrainingData, rng: np.random.Generator) -> list[Array]:
        return initial_weights([len(encoder.sources), *self.hidden, data.objective.n_outputs], rng)

    def _keep(self, encoder: Encoder, weights: list[Array]) -> None:
        self.model_ = Encoded(encoder, dense.Networks(((self.activation, weights),)))

    @property
    def weights_(self) -> list[Array]:
        return list(self.model_.function.members[0][1])


def check_layers(hidden: Sequence[int]) -> None:
    if not isinstance(hidden, tuple | list):
        raise InputError(f"hidden must be a list of layer widths, such as [128, 128], not {hidden!r}.")
    for width in hidden:
        require_number("Each width in hidden", width, 1, 8192, whole=True)
