"""Calibrated lattices (Gupta et al., 2016) and their random ensembles (Canini et al., 2016), on TensorFlow Lattice."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from mt_bench import constraints as kinds
from mt_bench.constraints import Constraint
from mt_bench.errors import require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.lattice.layout import draw_members, plan
from mt_bench.methods.lattice.projection import make_feasible
from mt_bench.methods.lattice.start import initial_lattice
from mt_bench.methods.lattice.training import LatticeTrainer
from mt_bench.models.lattice import CalibratedLattice, Layout
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.stopping import EarlyStopping

_LARGE = 4000  # labelled rows


@estimator_dataclass
class _Lattice(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {
        kinds.Increasing: "guaranteed",
        kinds.Decreasing: "guaranteed",
        kinds.Ordered: "guaranteed",
        kinds.Concave: "guaranteed",
        kinds.Convex: "guaranteed",
        kinds.RangeDominance: "guaranteed",
        kinds.Edgeworth: "guaranteed",
        kinds.Trapezoid: "guaranteed",
        # These two compare slopes, and beyond its range a feature has none.
        kinds.MonotonicDominance: "encouraged",
        kinds.JointMonotonic: "encouraged",
    }
    keeps_guarantees_if_stopped = True
    model_: CalibratedLattice = field(init=False)

    constraints: Sequence[Constraint] | None = None
    lattice_size: int = 2
    n_keypoints: int = 20
    wrinkle: float | None = None
    max_single_features: int = 4
    lattice_rank: int = 4
    n_lattices: int | None = None
    learning_rate: float | None = None
    cosine_decay: bool = True
    batch_size: int | None = None
    max_epochs: int | None = None
    patience: int = 50
    validation_fraction: float | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_one_output(data, "a lattice")
        require_number("lattice_size", self.lattice_size, 2, 100, whole=True)
        require_number("n_keypoints", self.n_keypoints, 2, 1000, whole=True)
        require_number("patience", self.patience, 1, whole=True)
        require_choice("cosine_decay", self.cosine_decay, (False, True))
        for name in ("max_single_features", "lattice_rank"):
            require_number(name, getattr(self, name), 1, 14, whole=True)
        for name, most in (("n_lattices", 10_000), ("batch_size", math.inf), ("max_epochs", math.inf)):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), 1, most, whole=True)
        if self.learning_rate is not None:
            require_number("learning_rate", self.learning_rate, 0, above=True)
        if self.validation_fraction is not None:
            require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        if self.wrinkle is not None:
            require_number("wrinkle", self.wrinkle, 0)
        self._layout(data)

    def _layout(self, data: TrainingData) -> Layout:
        width = self.n_features_in_
        return plan(
            self.schema_,
            self._shapes,
            classify=data.objective.classifies,
            size=self.lattice_size,
            rank=width if width <= self.max_single_features else self.lattice_rank,
            n_keypoints=self.n_keypoints,
        )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        # A small table cannot spare rows for a noisy stopping signal, so a short schedule restrains the fit instead.
        is_large = len(data) > _LARGE
        share = (0.1 if is_large else 0.0) if self.validation_fraction is None else self.validation_fraction
        train, held = data.hold_out(share, rng)
        layout = self._layout(data)
        members = draw_members(layout, self.n_lattices, rng)
        linearised = train.objective.linearised(train.targets, train.weights)[:, 0]
        start = initial_lattice(layout, members, train.rows, linearised, train.weights)
        batch_size = self.batch_size or (256 if is_large else 32)
        n_epochs = self.max_epochs or min(max(3000 * batch_size // len(train), 10), 120)
        trainer = LatticeTrainer(
            start,
            data.objective,
            rng,
            batch_size=batch_size,
            learning_rate=self.learning_rate or (0.005 if is_large or len(members) == 1 else 0.001),
            wrinkle=max(200 / len(train), 0.1) if self.wrinkle is None else self.wrinkle,
        )
        arrays = trainer.arrays(train.rows, train.targets, train.weights)
        stopping = EarlyStopping(start, self.patience)
        try:
            for epoch in range(n_epochs):
                rate_factor = (1 + math.cos(math.pi * epoch / n_epochs)) / 2 if self.cosine_decay else 1.0
                loss, self.model_ = trainer.epoch(arrays, rate_factor)
                held_loss = held.loss(self._scores(held.rows))
                stop = stopping.should_stop(held_loss, self.model_)
                report({"loss": loss, "holdout_loss": held_loss})
                if stop:
                    break
        finally:  # a callback may end the fit, and the guarantees must hold then too
            self.model_ = make_feasible(_neutralise_unseen(stopping.best, train))

    @property
    def lattice_(self) -> CalibratedLattice:
        return self.model_


def _neutralise_unseen(model: CalibratedLattice, train: TrainingData) -> CalibratedLattice:
    """Give the average calibrated value to what no row trained: unseen categories, and all of a constant column."""
    positions, values = model.positions(train.rows), []
    averages = np.average(model.calibrate(positions), axis=1, weights=train.weights)
    for at, rule in enumerate(model.layout.rules):
        if rule.categorical:
            trained = np.isin(np.arange(rule.n_values), np.append(positions[:, at], rule.order))
        else:
            trained = np.full(rule.n_values, np.ptp(positions[:, at]) > 0)
        values.append(np.where(trained, model.values[at], averages[at]))
    return dataclasses.replace(model, values=values)


@estimator_dataclass
class LatticeRegressor(Regressor, _Lattice):
    """A piecewise-linear calibrator for each feature, followed by a multilinear look-up table.

    With more than `max_single_features` features, the score is the mean of `n_lattices` lattices of `lattice_rank`
    features each. Options left as None follow the size of the table; docs/lattice.md gives the rules, and says
    which constraints hold by construction. The fitted arrays are in `lattice_`.
    """


@estimator_dataclass
class LatticeClassifier(Classifier, _Lattice):
    """The binary classifier that matches `LatticeRegressor`. The lattice gives the logit."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
