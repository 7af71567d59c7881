"""Calibrated lattices (Gupta et al., 2016) and their random ensembles (Canini et al., 2016), on TensorFlow Lattice."""

import dataclasses
import math
from collections.abc import Sequence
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
from mt_bench.estimators.support import SupportTable
from mt_bench.estimators.table import Report
from mt_bench.methods.lattice.layout import draw_members, plan_layout
from mt_bench.methods.lattice.projection import make_feasible
from mt_bench.methods.lattice.start import initial_lattice
from mt_bench.methods.lattice.training import LatticeTrainer
from mt_bench.models.lattice import CalibratedLattice, Layout
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.stopping import IS_KEPT, EarlyStopping

_LARGE = 4000  # labelled rows
_DEFAULT_STEPS = 3000


@estimator_dataclass
class _Lattice(ConstrainedEstimator):
    """The options and the training of calibrated lattices.

    Parameters
    ----------
    lattice_size : int, default=2
        The number of vertices along each axis.
    n_keypoints : int, default=20
        The number of keypoints of each numeric calibrator. They lie at quantiles of the distinct values.
    wrinkle : float, optional
        The L2 penalty on the calibrators' third differences. The default is 200 divided by the number of training
        rows, and at least 0.1.
    max_single_features : int, default=4
        With more features than this, the model is an ensemble of lattices.
    lattice_rank : int, default=4
        The number of features in each lattice of an ensemble.
    n_lattices : int, optional
        The size of an ensemble. The default is one lattice for each feature, and at least 8. It is raised if a feature
        would be left out.
    learning_rate : float, optional
        Adam's rate for the calibrators. The vertices move 5 times as fast. The default is 0.005, or 0.001 for an
        ensemble on up to 4,000 labelled rows.
    cosine_decay : bool, default=True
        Whether the rate falls to 0 over `max_epochs`.
    batch_size : int, optional
        The number of rows in one step. The default is 32, or 256 above 4,000 labelled rows.
    max_epochs : int, optional
        The most passes over the training rows. The default makes about 3,000 steps, in 10 to 120 epochs.
    patience : int, default=50
        Training stops after this many epochs with no lower "holdout_loss", and the best epoch is kept.
    validation_fraction : float, optional
        The share of the rows that is held out to pick the epoch. The default is 0, or 0.1 above 4,000 labelled rows.
        With 0, "holdout_loss" is the loss on the training rows.

    Attributes
    ----------
    lattice_ : CalibratedLattice
        The calibrators' keypoints and values, and the lattices' vertices.
    """

    support: ClassVar[SupportTable] = {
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
        require_number("max_single_features", self.max_single_features, 1, 14, whole=True)
        require_number("lattice_rank", self.lattice_rank, 1, 14, whole=True)
        if self.n_lattices is not None:
            require_number("n_lattices", self.n_lattices, 1, 10_000, whole=True)
        if self.batch_size is not None:
            require_number("batch_size", self.batch_size, 1, whole=True)
        if self.max_epochs is not None:
            require_number("max_epochs", self.max_epochs, 1, whole=True)
        if self.learning_rate is not None:
            require_number("learning_rate", self.learning_rate, 0, above=True)
        if self.validation_fraction is not None:
            require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        if self.wrinkle is not None:
            require_number("wrinkle", self.wrinkle, 0)
        self._layout(data)

    def _layout(self, data: TrainingData) -> Layout:
        is_single = self.n_features_in_ <= self.max_single_features
        return plan_layout(
            self.schema_,
            self._shapes,
            classifies=data.objective.classifies,
            size=self.lattice_size,
            rank=self.n_features_in_ if is_single else self.lattice_rank,
            n_keypoints=self.n_keypoints,
        )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        is_large = len(data) > _LARGE
        # A small table cannot spare rows for a noisy stopping signal, so a short schedule restrains the fit instead.
        default_fraction = 0.1 if is_large else 0.0
        fraction = default_fraction if self.validation_fraction is None else self.validation_fraction
        train, held_out = data.hold_out(fraction, rng)

        layout = self._layout(data)
        members = draw_members(layout, self.n_lattices, rng)
        linearised = train.objective.linearised(train.targets, train.weights)[:, 0]
        start = initial_lattice(layout, members, train.rows, linearised, train.weights)

        batch_size = self.batch_size or (256 if is_large else 32)
        n_epochs = self.max_epochs or min(max(_DEFAULT_STEPS * batch_size // len(train), 10), 120)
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
                held_out_loss = held_out.loss(self._scores(held_out.rows))
                should_stop = stopping.should_stop(held_out_loss, self.model_)
                report({"loss": loss, "holdout_loss": held_out_loss, IS_KEPT: stopping.has_gained})
                if should_stop:
                    break
        finally:  # a callback may end the fit, and the guarantees must hold then too
            self.model_ = make_feasible(_neutralise_unseen(stopping.best, train))

    @property
    def lattice_(self) -> CalibratedLattice:
        return self.model_


def _neutralise_unseen(model: CalibratedLattice, train: TrainingData) -> CalibratedLattice:
    """Give the average calibrated value to what no row trained: unseen categories, and all of a constant column."""
    positions = model.positions(train.rows)
    averages = np.average(model.calibrate(positions), axis=1, weights=train.weights)
    values = []
    for feature, rule in enumerate(model.layout.rules):
        if rule.categorical:
            is_trained = np.isin(np.arange(rule.n_values), np.append(positions[:, feature], rule.order))
        else:
            is_trained = np.full(rule.n_values, np.ptp(positions[:, feature]) > 0)
        values.append(np.where(is_trained, model.values[feature], averages[feature]))
    return dataclasses.replace(model, values=values)


@estimator_dataclass
class LatticeRegressor(Regressor, _Lattice):
    """A piecewise-linear calibrator for each feature, followed by a multilinear look-up table.

    With many features, the score is the mean of several small lattices that share the calibrators. Directions, orders,
    curvature, `Edgeworth`, `Trapezoid` and `RangeDominance` hold by construction. The defaults suit noisy data. With
    little noise, raise `max_epochs` and `learning_rate`, and lower `wrinkle`. Training needs TensorFlow Lattice, and
    prediction does not.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import LatticeRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(1, 9, 100)[:, None]
    >>> model = LatticeRegressor(constraints=[Increasing(0)], n_keypoints=9, wrinkle=0, random_state=0)
    >>> model.fit(X, np.log2(X[:, 0])).predict([[2.0], [4.0], [8.0]]).round().tolist()
    [1.0, 2.0, 3.0]
    """


@estimator_dataclass
class LatticeClassifier(Classifier, _Lattice):
    """A calibrated lattice for two classes, whose output is the log-odds.

    It works as `LatticeRegressor` does. Curvature, `Edgeworth` and `RangeDominance` need `scale="logit"`.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import LatticeClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 10, 100)[:, None]
    >>> model = LatticeClassifier(constraints=[Increasing(0)], n_keypoints=5, max_epochs=10, random_state=0)
    >>> model.fit(X, X[:, 0] > 6).predict([[4.0], [8.0]]).tolist()
    [False, True]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
