"""The unconstrained network."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mt_bench.errors import require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import DenseEstimator
from mt_bench.estimators.dense_profiles import network_space, stopped_network
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension, around
from mt_bench.estimators.table import Report
from mt_bench.models import dense
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import Inputs
from mt_bench.training.numba.trainer import DenseTrainer, load_kernel
from mt_bench.training.stopping import IS_KEPT, EarlyStopping


@estimator_dataclass
class _MLP(DenseEstimator):
    """Its options are described in `DenseEstimator`."""

    objectives = LOG_LINK

    hidden: Sequence[int] = (128, 128)
    activation: dense.Activation = "relu"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 32
    max_epochs: int = 1000
    patience: int = 50
    validation_fraction: float = 0.2
    inputs: Inputs = "robust"
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        train, held_out = data.labelled().hold_out(self.validation_fraction, rng)
        encoder = self._new_encoder(data)
        trainer = DenseTrainer(
            self._initial_weights(encoder, data, rng),
            self.activation,
            data.objective.kernel_loss,
            rng,
            batch_size=self.batch_size,
            rate=self.learning_rate,
            decays=self.weight_decay,
        )
        inputs = encoder(self._input_rows(train))
        held_out_inputs = encoder(self._input_rows(held_out))
        stopping = EarlyStopping(trainer.parameters, self.patience)
        for _ in range(self.max_epochs):
            loss = trainer.epoch(inputs, train.targets, train.weights)
            network = trainer.parameters
            self.model_ = self._network_model(encoder, network)
            held_out_loss = held_out.loss(dense.predict(network, held_out_inputs, self.activation))
            should_stop = stopping.should_stop(held_out_loss, network)
            report({"loss": loss, "holdout_loss": held_out_loss, IS_KEPT: stopping.has_gained})
            if should_stop:
                break
        self.model_ = self._network_model(encoder, stopping.best)


@estimator_dataclass
class MLPRegressor(Regressor, _MLP):
    """A dense network with no constraint, stopped early on held-out rows. It is the baseline to measure against.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import MLPRegressor
    >>> X = np.linspace(0, 4, 200)[:, None]
    >>> model = MLPRegressor(hidden=[16], learning_rate=0.01, random_state=0).fit(X, np.abs(X[:, 0] - 2))
    >>> model.predict([[0.5], [3.0]]).round(1).tolist()
    [1.5, 1.0]
    """


@estimator_dataclass
class MLPClassifier(Classifier, _MLP):
    """A dense network for any number of classes, with no constraint, stopped early on held-out rows.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import MLPClassifier
    >>> X = np.linspace(0, 4, 200)[:, None]
    >>> y = np.where(np.abs(X[:, 0] - 2) < 1, "inside", "outside")
    >>> model = MLPClassifier(hidden=[16], learning_rate=0.01, max_epochs=50, random_state=0).fit(X, y)
    >>> model.predict([[0.5], [2.0], [3.5]]).tolist()
    ['outside', 'inside', 'outside']
    """


def _settings(situation: Situation) -> Parameters:
    return stopped_network(situation, max_epochs=60, patience=10)


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield from network_space(default)
    yield around("patience", default)


METHOD = Method(
    "mlp",
    "A dense network, unconstrained",
    regressor=MLPRegressor,
    classifier=MLPClassifier,
    settings=_settings,
    space=_space,
    constrained=False,
    warm_up=lambda _: load_kernel(),
    suites=("default", "default/thesis", "population", "field"),
    position=30,
)
