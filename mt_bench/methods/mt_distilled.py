"""Any model, taught to one small network that is monotone by construction."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from mt_bench.constraints import Constraint
from mt_bench.constraints.augmentation import random_rows
from mt_bench.errors import InputError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.nesting import fit_nested, model_of_unfilled_rows, nested_estimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.prefitted import TakesFittedModel
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.storage import load_model
from mt_bench.estimators.support import MONOTONE_GUARANTEES
from mt_bench.estimators.table import Report
from mt_bench.methods.monotone_net import NetworkTrainer, check_network
from mt_bench.models.base import Encoded, Model
from mt_bench.models.lookup import LookupNetworks
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import native_encoder, require_whole_ranges
from mt_bench.training.folds import Fit
from mt_bench.training.lockstep import Stage, StoppingSchedule, train_together
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.numba.lookup_trainer import Batches, Design, LookupTrainer, load_kernels
from mt_bench.training.wrappers.balancing import balanced
from mt_bench.training.wrappers.slope_limits import SlopeLimits, check_slopes

_SWAPPED = 0.15  # of a made-up row's cells, on average
_HELD_OUT, _MOST_HELD_OUT = 0.1, 10_000  # of the teacher's answers, to stop by


@estimator_dataclass
class _Distilled(TakesFittedModel):
    objectives = LOG_LINK
    support = MONOTONE_GUARANTEES
    learns_states = True

    teacher: Any = "mt-adaptive"
    constraints: Sequence[Constraint] | None = None
    n_made_up: int | None = None
    hidden: Sequence[int] | None = None
    n_ramps: int | None = None
    learning_rate: float = 0.01
    batch_size: int | None = None
    max_steps: int | None = None
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        check_slopes(self.constraints_, self.schema_, self.objective_)
        require_whole_ranges(self.constraints_, "A distilled network is")
        require_number("n_made_up", 0 if self.n_made_up is None else self.n_made_up, 0, 10**7, whole=True)
        check_network(self)
        self._teacher(data)

    def _teacher(self, data: TrainingData) -> ConstrainedEstimator | Encoded:
        """An estimator that has yet to be fitted, or a fitted model of unfilled rows."""
        if isinstance(self.teacher, FrozenEstimator):
            return self._frozen_model(self.teacher.estimator, "Distilled")
        if isinstance(self.teacher, Path) or (isinstance(self.teacher, str) and self.teacher.endswith(".mtb")):
            return self._frozen_model(load_model(self.teacher, allow_pickle=False), "Distilled")
        if isinstance(self.teacher, str | ConstrainedEstimator):
            return nested_estimator(self, self.teacher, data, "teacher")
        raise InputError(
            f"teacher must be a method's name, an estimator of mt-bench or a .mtb file, not {self.teacher!r}. "
            "Pass any other fitted model as sklearn.frozen.FrozenEstimator(model)."
        )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        teacher: Any = self._teacher(data)
        if isinstance(teacher, ConstrainedEstimator):
            fit_nested(teacher, data, rng)
            teacher = model_of_unfilled_rows(teacher)
        self._distil(self._answers(teacher, data, rng), rng, report)

    def _finish(self, data: TrainingData) -> None:
        fit = balanced(Fit(self.model_, self.objective_), self.schema_, data)
        self.objective_ = fit.objective
        self.model_ = SlopeLimits.of(self.constraints_, self.schema_, data).apply(fit).model

    def _answers(self, teacher: Model, data: TrainingData, rng: np.random.Generator) -> TrainingData:
        """The teacher's answers for the real rows, for rows near them, and for rows from all over the bounds."""
        real = data.unfilled
        count = round(400 * len(real) ** 0.5) if self.n_made_up is None else self.n_made_up
        rows = real[rng.integers(len(real), size=count)]
        shuffled = np.take_along_axis(real, rng.integers(len(real), size=rows.shape), axis=0)
        spread = random_rows(real, self.schema_, self._shapes, count, rng)
        # Most rows have few cells swapped, and some have nearly all.
        is_swapped = rng.random(rows.shape) < rng.beta(0.5, 0.5 / _SWAPPED - 0.5, (count, 1))
        rows = np.concatenate(
            [real, np.where(is_swapped, np.where(rng.random((count, 1)) < 0.5, shuffled, spread), rows)]
        )
        targets = data.outputs(teacher.predict(rows))
        if not np.isfinite(targets).all():
            raise InputError(
                "The teacher predicted NaN or infinity. It must answer for any mix of the columns' values."
            )
        return TrainingData(rows, targets, np.ones(len(rows)), data.objective)

    def _distil(self, answers: TrainingData, rng: np.random.Generator, report: Report) -> None:
        encoder, signs = native_encoder(self.schema_, self.constraints_, answers.rows)
        inputs, order, n_rows = encoder(answers.rows), rng.permutation(len(answers)), len(answers)
        cells, shapes = cells_for(inputs, encoder.coded, self.n_ramps or lookup_sizes.n_ramps(n_rows, len(signs)), rng)
        held = order[: min(math.ceil(_HELD_OUT * n_rows), _MOST_HELD_OUT)]
        design = Design(tuple(self.hidden or (64, 32)), 0.3, 0.002, gain=1.5, learning_rate=self.learning_rate)
        start = answers.objective.intercept(answers.targets)
        course = NetworkTrainer(
            LookupTrainer(design, shapes, signs, start, answers.objective.kernel_loss, rng),
            Batches(order[len(held) :] if n_rows > 1 else order, self.batch_size or lookup_sizes.batch(n_rows), rng),
            cells.locate(inputs),
            answers.targets.astype(np.float32),
            answers.weights.astype(np.float32),
            held,
        )

        def on_check(best: Stage, latest: Stage) -> None:
            self.model_ = Encoded(encoder, LookupNetworks(cells, best.members, np.ones(1)))
            report({"steps": latest.steps, "loss_against_teacher": latest.loss})

        pace = StoppingSchedule(self.max_steps or 2 * lookup_sizes.most_steps(n_rows), stride=0.25, patience=0.6)
        train_together([course], answers.take(held), pace, ComputeBudget(), on_check)

    def saved_parameters(self) -> dict[str, Any]:
        """The student needs no teacher, so a fitted one stays out of the file."""
        parameters = super().saved_parameters()
        if isinstance(self.teacher, FrozenEstimator):
            parameters["teacher"] = f"a fitted {type(self.teacher.estimator).__name__} that was not saved"
        elif isinstance(self.teacher, Path):
            parameters["teacher"] = str(self.teacher)
        return parameters


@estimator_dataclass
class DistilledRegressor(Regressor, _Distilled):
    """One small network, monotone for all inputs, that learns a teacher's answers on real and made-up rows.

    `teacher` is the name of a method or one of our estimators, which is fitted first. A model that is fitted already
    goes in as `sklearn.frozen.FrozenEstimator(model)`, or as the path of a .mtb file: the student then repairs it.

    >>> from mt_bench.constraints import Increasing
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = np.arange(4.0).repeat(10)[:, None], np.repeat([0.0, 2.0, 1.0, 3.0], 10)
    >>> mine = FrozenEstimator(KNeighborsRegressor().fit(X, y))
    >>> model = DistilledRegressor(teacher=mine, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round(1).clip(0).tolist()
    [0.0, 1.5, 1.5, 3.0]
    """


@estimator_dataclass
class DistilledClassifier(Classifier, _Distilled):
    """The classifier that matches `DistilledRegressor`. It learns the teacher's probabilities."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("teacher", ("mt-adaptive", "blend"))
    yield Dimension("hidden", ([32, 16], [64, 32], [128, 64]))
    yield Dimension("n_ramps", low=4, high=64)


METHOD = Method(
    "mt-distilled",
    "mt-adaptive, taught to one small monotone network",
    regressor=DistilledRegressor,
    classifier=DistilledClassifier,
    space=_space,
    warm_up=lambda _: load_kernels(),
    suites=("field",),
    position=106,
)
