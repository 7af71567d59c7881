"""Semantic-based regularisation (Diligenti et al., 2017) with a Lagrangian dual (Fioretto et al., 2020)."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.methods.sbr.monitor import ViolationMonitor, Violations
from mt_bench.methods.sbr.options import SBROptions
from mt_bench.methods.sbr.penalised import Variables
from mt_bench.methods.sbr.settling import Settling, has_uneven_gaps
from mt_bench.methods.sbr.trainer import network_trainer, primal_dual_trainer, training_arrays
from mt_bench.models import dense
from mt_bench.training.data import TrainingData
from mt_bench.training.stopping import EarlyStopping
from mt_bench.training.tensorflow.loop import Trainer

# In the choice of an epoch. At full weight, a first epoch that gives all rows one class would often win.
_WEIGHT_OF_UNEVEN_EXCESS = 0.1


class _Epoch(NamedTuple):
    variables: Variables
    held_out_loss: float
    violations: Violations


@estimator_dataclass
class _SBR(SBROptions):
    """The algorithm."""

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        training_rows, held_rows = data.split_rows(self.validation_fraction, rng)
        held_out = data.take(held_rows)
        encoder = self._new_encoder(data)
        held_out_inputs = encoder(self._input_rows(held_out))
        all_totals = [data.totals(constraint, self.schema_) for constraint in self._populations]
        arrays = training_arrays(self, data, training_rows, all_totals, encoder, rng)
        network = self._initial_weights(encoder, data, rng)
        trainer = primal_dual_trainer(self, arrays, all_totals, network, rng)
        monitor = ViolationMonitor(data, self.schema_, self.constraints_, rng, keeps_states=self.learns_states)

        def end_epoch(trainer: Trainer, statistics: Array, **more_figures: float) -> _Epoch:
            """Make the trainer's network the model, measure it and report it."""
            variables = Variables.of(trainer.parameters, len(all_totals))
            self.model_ = self._network_model(encoder, variables.network)
            held_out_loss = held_out.loss(dense.predict(variables.network, held_out_inputs, self.activation))
            epoch = _Epoch(variables, held_out_loss, monitor.measure(self._scores))
            report(_figures(epoch, statistics) | more_figures)
            return epoch

        settles = bool(self._populations) and self.penalty is None
        is_uneven = any(map(has_uneven_gaps, self._populations))
        excess_weight = _WEIGHT_OF_UNEVEN_EXCESS if settles and is_uneven and self.n_settling else 1.0
        stopping = EarlyStopping(network, self.patience)
        for _ in range(self.max_epochs):
            epoch = end_epoch(trainer, trainer.epoch(arrays.per_row))
            # The loss alone would pick an early epoch, from before the multipliers had grown.
            violation = epoch.violations.shape + excess_weight * epoch.violations.excess
            if stopping.should_stop(epoch.held_out_loss + self.violation_weight * violation, epoch.variables.network):
                break
            if stopping.has_gained:
                self.kept_iteration_ = len(self.history_) - 1
        self.model_ = self._network_model(encoder, stopping.best)

        if settles:
            if is_uneven:
                # A few held-out rows can decide such a gap, so now they feel the multipliers, though not the loss.
                blinded = _with_labels_only_for(data, training_rows)
                arrays = training_arrays(self, blinded, np.arange(len(data)), all_totals, encoder, rng)
            trainer = network_trainer(self, arrays, epoch.variables._replace(network=stopping.best), rng)
            settling = Settling(trainer, arrays.per_row, self._populations, all_totals, self.batch_size, rng)
            settled = self._settle(settling, monitor, lambda statistics: end_epoch(trainer, statistics, settling=1.0))
            self.model_ = self._network_model(encoder, settled)

    def _settle(
        self, settling: Settling, monitor: ViolationMonitor, end_round: Callable[[Array], _Epoch]
    ) -> list[Array]:
        """Run rounds until the population bounds hold. Return the network that came nearest."""
        violations = monitor.measure(self._scores)
        least_excess = violations.excess
        nearest = self.weights_
        for number in range(self.n_settling):
            if not least_excess:
                break
            epoch = end_round(settling.run_round(number, violations.counted))
            violations = epoch.violations
            if violations.excess < least_excess:
                least_excess = violations.excess
                nearest = epoch.variables.network
                self.kept_iteration_ = len(self.history_) - 1
        return nearest


def _with_labels_only_for(data: TrainingData, rows: Array) -> TrainingData:
    targets = np.full_like(data.targets, np.nan)
    targets[rows] = data.targets[rows]
    return replace(data, targets=targets)


def _figures(epoch: _Epoch, statistics: Array) -> dict[str, float]:
    loss, mean_violation = statistics
    lambdas = epoch.variables.lambdas
    largest_multiplier = max(float(abs(values).max()) for values in (lambdas, *epoch.variables.multipliers))
    figures = {"loss": loss, "penalty": mean_violation + epoch.violations.excess, "lambda": largest_multiplier}
    if len(lambdas) > 1:
        figures |= {f"lambda_{number}": float(value) for number, value in enumerate(lambdas)}
    figures["holdout_loss"] = epoch.held_out_loss
    return figures


@estimator_dataclass
class SBRRegressor(Regressor, _SBR):
    """A dense network that is trained on its loss plus λ times the mean violation of the constraints.

    This is semantic-based regularisation, with each row's probes in its batch. A population constraint gets a
    multiplier for each gap and class. Any constraint is taken, but only `Bounded` is guaranteed. Training needs
    TensorFlow, and prediction does not.

    Examples
    --------
    The labels fall by 2 from end to end. Under `Increasing`, the network stays near their mean.

    >>> import numpy as np
    >>> from mt_bench import SBRRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 2, 100)[:, None]
    >>> model = SBRRegressor(constraints=[Increasing(0)], hidden=[], learning_rate=0.02, max_epochs=60, random_state=0)
    >>> model.fit(X, 4 - X[:, 0]).predict([[0.0], [2.0]]).round().tolist()
    [3.0, 3.0]
    """


@estimator_dataclass
class SBRClassifier(Classifier, _SBR):
    """A dense network for classes that is trained on its log loss plus λ times the mean violation of the constraints.

    It works as `SBRRegressor` does. Population constraints allow any number of classes.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import SBRClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 2, 100)[:, None]
    >>> model = SBRClassifier(constraints=[Increasing(0)], hidden=[], learning_rate=0.1, max_epochs=20, random_state=0)
    >>> model.fit(X, X[:, 0] > 1).predict([[0.5], [1.5]]).tolist()
    [False, True]
    """
