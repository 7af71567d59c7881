"""Monotone CatBoost, bagged over inner folds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench.errors import require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import MONOTONE_ENCOURAGED
from mt_bench.models.base import Model
from mt_bench.models.learner import Learner
from mt_bench.objectives import Objective, Tweedie
from mt_bench.training.bagging import bag
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import require_whole_ranges
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit


@estimator_dataclass
class _CatBoost(FoldEstimator):
    """A CatBoost booster on each inner fold.

    Parameters
    ----------
    learning_rate : float, default=0.1
        The factor on each tree's values, up to 1.
    max_trees : int, default=600
        The most trees of one fold's booster.
    patience : int, default=40
        It stops after this many trees with no lower loss on the held-out rows.
    depth : int, default=6
        The depth of a tree, up to 12.
    """

    objectives = ("poisson", "tweedie")
    support = MONOTONE_ENCOURAGED

    learning_rate: float = 0.1
    max_trees: int = 600
    patience: int = 40
    depth: int = 6
    objective: str | None = None
    tweedie_power: float | None = None

    def _check(self, data: TrainingData) -> None:
        require_number("learning_rate", self.learning_rate, 0, 1, above=True)
        require_number("depth", self.depth, 1, 12, whole=True)
        for name in ("max_trees", "patience"):
            require_number(name, getattr(self, name), 1, whole=True)
        require_whole_ranges(self.constraints_, "CatBoost is")
        super()._check(data)
        library("catboost")

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return bag(problem.with_table_inputs(), self._fit_fold, on_step)

    def _fit_fold(self, problem: FoldProblem, fold: int) -> Model:
        catboost = library("catboost")
        data = problem.data
        train_rows, held_out_rows = problem.folds[fold]
        signs = {name: int(sign) for name, sign in zip(problem.inputs, problem.signs, strict=True) if sign}
        kind = catboost.CatBoostClassifier if data.objective.classifies else catboost.CatBoostRegressor
        booster = kind(
            loss_function=_log_link_loss(data.objective),
            iterations=self.max_trees,
            learning_rate=self.learning_rate,
            depth=self.depth,
            early_stopping_rounds=self.patience,
            monotone_constraints=signs or None,
            random_seed=problem.seed + fold,
            thread_count=1,
            allow_writing_files=False,
            allow_const_label=True,
            logging_level="Silent",
        )
        booster.fit(_pool(problem, train_rows), eval_set=_pool(problem, held_out_rows))
        classes = np.asarray(booster.classes_, int) if data.objective.classifies else None
        return Learner(booster, data.objective, classes)


def _pool(problem: FoldProblem, rows: Array) -> Any:
    data = problem.data
    # With monotone constraints CatBoost needs centred labels, as the targets of a regression are.
    labels = data.learner_labels[rows].astype(int if data.objective.classifies else float)
    inputs = problem.inputs.iloc[rows]
    return library("catboost").Pool(inputs, labels, problem.encoder.categorical, weight=data.weights[rows])


def _log_link_loss(objective: Objective) -> str | None:
    if not isinstance(objective, Tweedie):
        return None
    return "Poisson" if objective.power == 1 else f"Tweedie:variance_power={objective.power}"


@estimator_dataclass
class CatBoostRegressor(Regressor, _CatBoost):
    """CatBoost with monotone constraints, averaged over inner folds. Its trees are not checked."""


@estimator_dataclass
class CatBoostClassifier(Classifier, _CatBoost):
    """The classifier that matches `CatBoostRegressor`."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("learning_rate", low=0.03, high=0.3)
    yield Dimension("depth", low=2, high=8)


METHOD = Method(
    "catboost",
    "Monotone CatBoost",
    regressor=CatBoostRegressor,
    classifier=CatBoostClassifier,
    space=_space,
    packages=("catboost",),
    extra="rivals",
    warm_up=lambda _: library("catboost"),
    checkpoint_growth=None,
    suites=("field",),
    position=140,
)
