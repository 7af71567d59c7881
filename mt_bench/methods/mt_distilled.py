"""Any model, taught to one small network that is monotone by construction."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from mt_bench._utils.arrays import Array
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
from mt_bench.methods.monotone_net import check_network
from mt_bench.models.base import Encoded, Model
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import native_encoder, require_whole_ranges
from mt_bench.training.folds import Fit
from mt_bench.training.lockstep import Stage, StoppingSchedule, train_together
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.lookup_folds import NetworkTrainer, mean_of_stages
from mt_bench.training.numba.lookup_trainer import Batches, Design, LookupTrainer, load_kernels
from mt_bench.training.stopping import IS_KEPT
from mt_bench.training.wrappers.balancing import balanced
from mt_bench.training.wrappers.slope_limits import SlopeLimits, check_slopes

_SWAPPED_SHARE = 0.15  # of a made-up row's cells, on average
_HELD_OUT_SHARE = 0.1  # of the teacher's answers, to stop by
_MOST_HELD_OUT = 10_000


@estimator_dataclass
class _Distilled(TakesFittedModel):
    """What `DistilledRegressor` and `DistilledClassifier` share.

    Parameters
    ----------
    teacher : str, estimator, FrozenEstimator or Path, default="mt-adaptive"
        The model whose answers the network learns. A method's name, such as "blend", or one of our estimators is
        fitted first, under the same constraints. Any fitted model that reads your columns goes in as
        `sklearn.frozen.FrozenEstimator(model)`, and stays out of the saved file. The path of a .mtb file names a
        saved model, which must hold no pickle.
    n_made_up : int, optional
        How many rows are made up for the teacher to answer, beside the real ones. The default is 400 times the square
        root of the number of real rows.
    hidden : list of int, optional
        The units of each hidden layer. The default is 64 and 32.
    n_ramps : int, optional
        About how many straight pieces make up the curve of each number. The default grows with the rows.
    learning_rate : float, default=0.01
        Adam's step size.
    batch_size : int, optional
        The rows of a training step. The default grows with the rows.
    max_steps : int, optional
        The most training steps. Held-out answers of the teacher usually stop it sooner. The default grows with the
        rows.
    """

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
        if self.n_made_up is not None:
            require_number("n_made_up", self.n_made_up, 0, 10**7, whole=True)
        check_network(self)
        self._teacher(data)  # it raises if the teacher does not suit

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
        """The teacher's answers for the real rows and for made-up ones."""
        rows = np.concatenate([data.unfilled, self._made_up_rows(data.unfilled, rng)])
        targets = data.outputs(teacher.predict(rows))
        if not np.isfinite(targets).all():
            raise InputError(
                "The teacher predicted NaN or infinity. It must answer for any mix of the columns' values."
            )
        return TrainingData(rows, targets, np.ones(len(rows)), data.objective)

    def _made_up_rows(self, real: Array, rng: np.random.Generator) -> Array:
        """Real rows, with some cells swapped for those of other rows or for values from all over the bounds."""
        count = round(400 * len(real) ** 0.5) if self.n_made_up is None else self.n_made_up
        rows = real[rng.integers(len(real), size=count)]
        from_other_rows = np.take_along_axis(real, rng.integers(len(real), size=rows.shape), axis=0)
        from_bounds = random_rows(real, self.schema_, self._shapes, count, rng)
        # Most rows have few cells swapped, and some have nearly all.
        is_swapped = rng.random(rows.shape) < rng.beta(0.5, 0.5 / _SWAPPED_SHARE - 0.5, (count, 1))
        replacements = np.where(rng.random((count, 1)) < 0.5, from_other_rows, from_bounds)
        return np.where(is_swapped, replacements, rows)

    def _distil(self, answers: TrainingData, rng: np.random.Generator, report: Report) -> None:
        """Train the network, and keep its best stage so far in `model_`."""
        n_rows = len(answers)
        order = rng.permutation(n_rows)
        n_held_out = min(math.ceil(_HELD_OUT_SHARE * n_rows), _MOST_HELD_OUT)
        held_out = order[:n_held_out]
        train = order[n_held_out:] if n_rows > 1 else order

        encoder, signs = native_encoder(self.schema_, self.constraints_, answers.rows)
        inputs = encoder(answers.rows)
        n_ramps = self.n_ramps or lookup_sizes.n_ramps(n_rows, len(signs))
        cells, shapes = cells_for(inputs, encoder.coded, n_ramps, rng)
        hidden = tuple(self.hidden or (64, 32))
        design = Design(hidden, ramp_scale=0.3, weight_decay=0.002, gain=1.5, learning_rate=self.learning_rate)
        intercept = answers.objective.intercept(answers.targets)
        trainer = NetworkTrainer(
            LookupTrainer(design, shapes, signs, intercept, answers.objective.kernel_loss, rng),
            Batches(train, self.batch_size or lookup_sizes.batch_size(n_rows), rng),
            cells.locate(inputs),
            answers.targets.astype(np.float32),
            answers.weights.astype(np.float32),
            held_out,
        )

        def on_check(best: Stage, latest: Stage) -> None:
            self.model_ = Encoded(encoder, mean_of_stages(cells, [best], np.ones(1)))
            report({"steps": latest.steps, "loss_against_teacher": latest.loss, IS_KEPT: latest is best})

        schedule = StoppingSchedule(self.max_steps or 2 * lookup_sizes.most_steps(n_rows), stride=0.25, patience=0.6)
        train_together([trainer], answers.take(held_out), schedule, ComputeBudget(), on_check)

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

    A made-up row is a real one with some cells swapped, or redrawn from the constraints' bounds. Only the network is
    kept. With a teacher that is fitted already, it is a monotone repair of that model.

    Examples
    --------
    This teacher falls from 3 to 1 where the model must rise, so both get their mean.

    >>> import numpy as np
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from mt_bench import DistilledRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(10)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 10)
    >>> teacher = FrozenEstimator(KNeighborsRegressor().fit(X, y))
    >>> model = DistilledRegressor(teacher=teacher, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class DistilledClassifier(Classifier, _Distilled):
    """The classifier that matches `DistilledRegressor`. It learns the teacher's probabilities.

    Examples
    --------
    The chance of the second class is told to rise, so the dip in the labels is levelled out.

    >>> import numpy as np
    >>> from mt_bench import DistilledClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat(["no", "yes", "yes", "yes"], 20)
    >>> y[40:45] = "no"
    >>> model = DistilledClassifier(teacher="monotone-net", constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0], [2.0]])[:, 1].round(1).tolist()
    [0.9, 0.9]
    """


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
