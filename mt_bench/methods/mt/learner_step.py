"""The learner step of Moving Targets: fitting the built-in network, or any other estimator, to the targets."""

import dataclasses
import math
import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.estimators import learners
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.methods.mt.options import MovingTargetsOptions
from mt_bench.models import dense
from mt_bench.models.base import Encoded
from mt_bench.schema.encoder import encoder_for
from mt_bench.training import lookup_sizes
from mt_bench.training.dense_inputs import dense_encoder
from mt_bench.training.directions import directed_encoder, input_directions
from mt_bench.training.numba.trainer import DenseTrainer
from mt_bench.training.stopping import EarlyStopping

_PATIENT_STEPS = 200  # the first fit waits this long for a gain, and half as long again as it took to reach its best


class LearnerStep(ABC):
    """`fitted` is the outcome of the latest fit, `model` is that as a model of rows, and `figures` describe the fit."""

    model: Encoded
    encoder: Any
    inputs: Any  # all augmented rows, encoded

    def __init__(self, options: MovingTargetsOptions, problem: AugmentedData, rng: np.random.Generator) -> None:
        self.options = options
        self.data = problem.data
        self.row_weights = problem.row_weights(1 / options.omega_learner)
        self.rng = rng
        self.fitted: Any = None
        self.figures: dict[str, float] = {}

    def fit(self, is_trained_on: Array, targets: Array, iteration: int) -> Array:
        """Fit to the targets of some augmented rows, and return the scores of all."""
        started = time.perf_counter()
        self.figures = self._train(np.flatnonzero(is_trained_on), targets, iteration)
        self.model = self.as_model(self.fitted)
        scores = self.model.function.predict(self.inputs)
        self.figures["learner_seconds"] = time.perf_counter() - started
        return scores

    @abstractmethod
    def as_model(self, fitted: Any) -> Encoded:
        """The model of rows for what `fitted` holds, or held in an earlier iteration."""

    @abstractmethod
    def _train(self, rows: Array, targets: Array, iteration: int) -> dict[str, float]:
        """Set `fitted`, and return the figures. `rows` are positions among the augmented rows."""

    def _continues(self, iteration: int) -> bool:
        return self.options.warm_start and iteration > 0


class EstimatorStep(LearnerStep):
    """`fitted` is a scikit-learn estimator."""

    def __init__(self, options: MovingTargetsOptions, problem: AugmentedData, rng: np.random.Generator) -> None:
        super().__init__(options, problem, rng)
        self.encoder = encoder_for(options.schema_, options.scaling)
        self._directions = {}
        if options._gives_learner_directions:
            assert options.scaling is not None  # the checks refuse that
            self.encoder = directed_encoder(options.schema_, options._shapes, options.scaling)
            self._directions = {"monotonic_cst": input_directions(self.encoder, options._shapes)}
        self.inputs = self.encoder(problem.augmented.rows, float)

    def as_model(self, fitted: Any) -> Encoded:
        is_named = isinstance(self.options.estimator, str)
        return Encoded(self.encoder, learners.as_model(fitted, self.data.objective, named=is_named))

    def _train(self, rows: Array, targets: Array, iteration: int) -> dict[str, float]:
        estimator = self.options.estimator
        objective = self.data.objective
        if self._continues(iteration):
            learner = self.fitted
        else:
            learner = learners.new_learner(estimator, objective, self.rng, has_ties=bool(self.data.ties))
            learner.set_params(**self._directions)
        if self.options.warm_start:
            learners.enable_warm_start(learner)
        inputs = self.inputs.take(rows, axis=0)
        targets = learners.in_learners_units(targets[rows], estimator, objective)
        self.fitted = learners.fit_to_targets(learner, inputs, targets, self.row_weights[rows], self.rng)
        return {"learner_rows": len(rows)}


class _NetworkFit(NamedTuple):
    weights: list[Array]
    n_rows: int
    n_epochs: int


class NetworkStep(LearnerStep):
    """`fitted` is a `Networks`. It has one member, except after several initial fits."""

    def __init__(self, options: MovingTargetsOptions, problem: AugmentedData, rng: np.random.Generator) -> None:
        super().__init__(options, problem, rng)
        assert options.scaling is not None  # the checks refuse that for the network
        labelled_rows = self.data.labelled().unfilled
        self.encoder = dense_encoder(options.schema_, labelled_rows, options._shapes, options.inputs, options.scaling)
        self.inputs = self.encoder(problem.augmented.rows, np.float32)
        self._loss = self.data.objective.kernel_loss if options.learner_loss == "auto" else options.learner_loss

    def as_model(self, fitted: Any) -> Encoded:
        return Encoded(self.encoder, fitted)

    def _train(self, rows: Array, targets: Array, iteration: int) -> dict[str, float]:
        # One stopped network owes much to its start and to its held-out rows. A mean of several gives steadier targets.
        n_fits = self.options.n_initial_fits if iteration == 0 else 1
        fits = [self._train_network(rows, targets, iteration) for _ in range(n_fits)]
        self.fitted = dense.Networks(tuple((self.options.activation, fit.weights) for fit in fits))
        return {"learner_rows": fits[0].n_rows, "learner_epochs": sum(fit.n_epochs for fit in fits)}

    def _train_network(self, rows: Array, targets: Array, iteration: int) -> _NetworkFit:
        trainer = self._new_trainer(iteration)
        if self.options.validation_fraction and iteration == 0:
            return self._train_while_held_out_loss_falls(trainer, rows, targets)
        return self._train_while_loss_falls(trainer, rows, targets)

    def _new_trainer(self, iteration: int) -> DenseTrainer:
        options = self.options
        if self._continues(iteration):
            _, start = self.fitted.members[0]
        else:
            start = options._initial_weights(self.encoder, self.data, self.rng)
        rate = options.learning_rate
        if options.cosine_decay:
            rate = rate * (1 + math.cos(math.pi * iteration / (options.n_iter + 1))) / 2
        return DenseTrainer(
            start,
            options.activation,
            "brier" if self.data.objective.classifies and self._loss == "mse" else self._loss,
            self.rng,
            batch_size=options.batch_size,
            rate=rate,
            decays=options.weight_decay,
        )

    def _training_set(self, rows: Array, targets: Array) -> tuple[Array, Array, Array]:
        weights = self.row_weights[rows]
        return self.inputs.take(rows, axis=0), targets[rows], weights / weights.mean()

    def _train_while_loss_falls(self, trainer: DenseTrainer, rows: Array, targets: Array) -> _NetworkFit:
        options = self.options
        min_delta = options.min_delta
        if options.min_delta_units == "labels":
            min_delta /= self.data.objective.unit ** (1 if self._loss == "mae" else 2)
        stopping = EarlyStopping(None, options.patience, min_delta)
        inputs, targets, weights = self._training_set(rows, targets)
        n_epochs = 0
        while n_epochs < options.max_epochs:
            n_epochs += 1
            loss = trainer.epoch(inputs, targets, weights)
            if stopping.should_stop(loss, None):
                break
        return _NetworkFit(trainer.parameters, len(rows), n_epochs)

    def _train_while_held_out_loss_falls(self, trainer: DenseTrainer, rows: Array, targets: Array) -> _NetworkFit:
        options = self.options
        held_out_rows = self.data.held_rows(options.validation_fraction, self.rng)
        retargeted = dataclasses.replace(self.data, targets=targets[: len(self.data)])
        held_out = retargeted.take(held_out_rows if len(held_out_rows) else self.data.is_labelled)
        held_out_inputs = self.encoder(options._input_rows(held_out))
        rows = rows[~np.isin(rows, held_out_rows)]
        inputs, targets, weights = self._training_set(rows, targets)

        steps_per_epoch = math.ceil(len(rows) / options.batch_size)
        max_epochs = math.ceil(4 * lookup_sizes.most_steps(len(rows)) / steps_per_epoch)
        lowest_loss = math.inf
        best_epoch = 0
        for epoch in range(1, max_epochs + 1):
            trainer.epoch(inputs, targets, weights)
            network = trainer.parameters
            loss = held_out.loss(dense.predict(network, held_out_inputs, options.activation))
            if loss < lowest_loss or not best_epoch:
                lowest_loss = loss
                best_epoch = epoch
                best_network = network
            elif epoch > 1.5 * best_epoch + _PATIENT_STEPS / steps_per_epoch:
                break
        return _NetworkFit(best_network, len(rows), epoch)
