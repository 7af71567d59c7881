"""Methods that train a member on each inner fold, and stop it by the rows that the fold holds out."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import DIDI, Constraint, Decreasing, Increasing, Ordered, Slope
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.objective_options import ObjectiveOptions
from mt_bench.estimators.support import SupportTable
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded, Mean, Model
from mt_bench.models.trees import load_kernels
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.training.budget import ComputeBudget, default_threads
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import require_whole_ranges
from mt_bench.training.folds import FoldProblem, Keep, OutOfFoldFit, native_encoder
from mt_bench.training.wrappers import quantiles
from mt_bench.training.wrappers.fair_reweighting import Evening

MONOTONE_GUARANTEES: SupportTable = dict.fromkeys(
    (Increasing, Decreasing, Ordered, Slope), "guaranteed"
)  # with `limits_slopes`
MONOTONE_ENCOURAGED: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered), "encouraged")
SMALL_TABLE = 3000  # training rows under which trees are smaller by default


def library(name: str) -> Any:
    """Import a package that has compiled code, which may need more than pip installs."""
    try:
        return importlib.import_module(name)
    except (OSError, ImportError, ValueError) as error:
        raise UnsupportedError(
            f"The package {name} does not load ({str(error).strip().splitlines()[0]}). If it lacks OpenMP, "
            "install that: `apt-get install libgomp1` on Debian, or `brew install libomp` on macOS."
        ) from None


@dataclass(kw_only=True, repr=False, eq=False)
class Bagged(ConstrainedEstimator):
    """The mean of the members' scores, which is monotone if each of them is."""

    package: ClassVar[str] = ""
    takes_table: ClassVar[bool] = False
    learns_states = True

    constraints: Sequence[Constraint] | None = None
    n_folds: int = 5
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_number("n_folds", self.n_folds, 2, whole=True)
        if self._populations and isinstance(data.objective, Quantiles | Ordinal):
            raise UnsupportedError(f"{self._populations[0]} is not for quantiles or ordered classes. Predict a mean.")
        require_whole_ranges(self.constraints_, f"{self._name} is")
        if self.package:
            library(self.package)

    def _effort(self) -> ComputeBudget:
        return ComputeBudget()

    def _lesson(self, data: TrainingData, rng: np.random.Generator) -> FoldProblem:
        effort, data = self._effort(), data.labelled()
        encoder, signs = native_encoder(self.schema_, self.constraints_, data.unfilled, as_table=self.takes_table)
        folds = data.folds(self.n_folds, rng)
        return FoldProblem(data, encoder, encoder(data.unfilled), signs, folds, int(rng.integers(2**31 - 100)), effort)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        lesson, objective = self._lesson(data, rng), data.objective
        if isinstance(objective, Quantiles):
            levels = quantiles.level_by_level(lesson, objective, lambda own: self._learn(own, rng, lambda _: None))
            for level, (model, calibrated, loss) in zip(objective.levels, levels, strict=True):
                self.model_, self.objective_ = model, calibrated
                report({"level": level, "held_out_loss": loss})
        elif isinstance(objective, Ordinal):
            lesson, cut = quantiles.with_cuts(lesson, objective, self._pilot)
            self.objective_, held = cut, lesson.held
            self.objective_ = cut.calibrated(self._learn(lesson, rng, report).scores, held.targets, held.weights)
        elif self._populations:
            bounds = [(constraint, data.totals(constraint, self.schema_)) for constraint in self._populations]
            evening = Evening(
                data,
                bounds,
                lambda scores: self._finished_outputs(scores, data),
                keeps_class_shares=bool(data.n_classes),
            )
            self.model_ = evening.fitted(
                lesson, lambda own: self._pilot(own).model, lambda own: self._learn(own, rng, report).model
            )
        else:
            self._learn(lesson, rng, report)

    def _finished_outputs(self, scores: Array, data: TrainingData) -> Array:
        """What the training rows' scores come to, once `fit` has balanced and clipped them."""
        predictions = data.objective.predictions(scores)
        if data.objective.has_log_link:
            known = data.is_labelled
            predictions *= data.objective.unit / np.average(predictions[known], weights=data.weights[known])
        return self._as_outputs(predictions, data)

    def _learn(self, lesson: FoldProblem, rng: np.random.Generator, report: Report) -> OutOfFoldFit:
        """Leave a model of rows in `model_`, and return it with its held-out scores."""

        def keep(model: Model) -> None:
            self.model_ = Encoded(lesson.encoder, model)

        model, scores = self.teach(lesson, keep, report)
        keep(model)
        return OutOfFoldFit(self.model_, scores)

    def _pilot(self, lesson: FoldProblem) -> OutOfFoldFit:
        """A first model of rows, as quick as the method can make one."""
        model, scores = self.teach(lesson, lambda _: None, lambda _: None)
        return OutOfFoldFit(Encoded(lesson.encoder, model), scores)

    def teach(self, lesson: FoldProblem, keep: Keep, report: Report) -> OutOfFoldFit:
        """Call `keep` with the model so far, before each `report`."""

        def trained(fold: int) -> OutOfFoldFit:
            member = self._member(lesson, fold)
            return OutOfFoldFit(member, lesson.checked_scores(member, fold))

        members, scores = [], []
        for fold, (member, own) in enumerate(lesson.effort.map(trained, range(len(lesson.folds)))):
            members.append(member)
            scores.append(own)
            keep(Mean(tuple(members)))
            report({"held_out_loss": lesson.data.take(lesson.checked[fold]).loss(own)})
        return OutOfFoldFit(Mean(tuple(members)), np.concatenate(scores))

    def _member(self, lesson: FoldProblem, fold: int) -> Model:
        raise NotImplementedError


@dataclass(kw_only=True, repr=False, eq=False)
class Threaded(ObjectiveOptions, Bagged):
    """Its members train on `n_threads` cores, by default on all. That changes no result."""

    support: ClassVar[SupportTable] = {**MONOTONE_GUARANTEES, DIDI: "encouraged"}
    limits_slopes = balances_under_bounds = True

    n_threads: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_number("n_threads", 1 if self.n_threads is None else self.n_threads, 1, 1024, whole=True)
        super()._check(data)

    def _effort(self) -> ComputeBudget:
        return ComputeBudget(self.n_threads or default_threads())


@dataclass(kw_only=True, repr=False, eq=False)
class Boosted(ObjectiveOptions, Bagged):
    """The options that LightGBM and XGBoost share."""

    support, limits_slopes = MONOTONE_GUARANTEES, True

    learning_rate: float = 0.05
    max_trees: int = 1500
    patience: int = 40
    column_share: float = 0.7
    row_share: float = 0.8
    n_threads: int = 1

    @classmethod
    def warm_up(cls, parameters: Any) -> None:
        library(cls.package)
        load_kernels()

    def _check(self, data: TrainingData) -> None:
        require_number("learning_rate", self.learning_rate, 0, above=True)
        for name in ("column_share", "row_share"):
            require_number(name, getattr(self, name), 0, 1, above=True)
        for name in ("max_trees", "patience", "n_threads"):
            require_number(name, getattr(self, name), 1, whole=True)
        super()._check(data)
