"""Adaptive Moving Targets, rearranged: the `mt-guaranteed` method."""

from collections.abc import Sequence

import numpy as np

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.methods.common.estimator import Classifier, Regressor, Report
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.methods.mt_adaptive.estimator import _Adaptive
from mt_bench.methods.rearranged import RearrangingEstimator
from mt_bench.models import dense
from mt_bench.models.kernels.networks import predict_crossed


class _Guaranteed(RearrangingEstimator, _Adaptive):
    _smallest_budget = 512  # `predict_crossed` makes a grid point cheap

    def __init__(
        self,
        *,
        constraints: Sequence[Constraint] | None = None,
        grid_budget: int | None = None,
        n_knots: int | None = None,
        alpha: float | None = None,
        n_iter: int = 40,
        patience: int = 15,
        n_settling: int = 20,
        n_members: int | None = None,
        n_anchors: int | None = None,
        n_copies: int = 6,
        hidden: Sequence[int] = (64, 64),
        activation: dense.Activation | None = None,
        weight_decay: float | None = None,
        learning_rate: float = 1e-2,
        random_state: int | None = None,
    ) -> None:
        super().__init__(
            constraints=constraints,
            alpha=alpha,
            n_iter=n_iter,
            patience=patience,
            n_settling=n_settling,
            n_members=n_members,
            n_anchors=n_anchors,
            n_copies=n_copies,
            hidden=hidden,
            activation=activation,
            weight_decay=weight_decay,
            learning_rate=learning_rate,
            random_state=random_state,
        )
        self.grid_budget = grid_budget
        self.n_knots = n_knots

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        self._check_grid()

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        with self._rearranging(data, rng, report) as relay:
            super()._fit(data, rng, relay)

    def _raw_scores(self, rows: Array) -> Array:
        return _Adaptive._scores(self, rows)

    def _grid_scores(self, rows: Array, positions: list[int], points: Array) -> Array:
        filled = np.zeros((len(points), rows.shape[1]))
        filled[:, positions] = points
        inputs = self.encoder_(rows, float), self.encoder_(filled, float), np.isin(self.encoder_.sources, positions)
        total = np.zeros((len(rows), len(points)))
        for activation, weights in self.members_:
            total += predict_crossed(weights, activation, *inputs)
        return total / len(self.members_)


class GuaranteedRegressor(Regressor, _Guaranteed):
    """`RearrangedRegressor` around `AdaptiveMovingTargetsRegressor`, as one estimator with the options of both."""


class GuaranteedClassifier(Classifier, _Guaranteed):
    """The classifier that matches `GuaranteedRegressor`."""
