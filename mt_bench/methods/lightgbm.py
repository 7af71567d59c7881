"""Monotone LightGBM, bagged over inner folds."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mt_bench._utils.libraries import library
from mt_bench.errors import SolverError, require_number
from mt_bench.estimators.boosters import SMALL_TABLE, BoosterEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.models.trees import Trees
from mt_bench.objectives import Objective, Tweedie
from mt_bench.training.bagging import bag
from mt_bench.training.booster_import import lightgbm_trees
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.newton import Newton

_BINNING = threading.Lock()  # a blend trains the folds in threads


@estimator_dataclass
class LightGBM(BoosterEstimator):
    package = "lightgbm"

    n_leaves: int | None = None  # 31, or 8 for a small table
    least_leaf_rows: int | None = None  # 20, or 5
    l2: float = 0.0

    def _check(self, data: TrainingData) -> None:
        require_number("n_leaves", 2 if self.n_leaves is None else self.n_leaves, 2, 4096, whole=True)
        require_number("least_leaf_rows", 1 if self.least_leaf_rows is None else self.least_leaf_rows, 1, whole=True)
        require_number("l2", self.l2, 0)
        super()._check(data)

    def _options(self, problem: FoldProblem) -> dict[str, Any]:
        is_small = len(problem.data) < SMALL_TABLE
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves or (8 if is_small else 31),
            "min_data_in_leaf": self.least_leaf_rows or (5 if is_small else 20),
            "lambda_l2": self.l2,
            "feature_fraction": self.column_share,
            "bagging_fraction": self.row_share,
        }

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return bag(problem, self._member, on_step)

    def _member(self, problem: FoldProblem, fold: int) -> Trees:
        return self._boost(problem, fold, self._options(problem))

    def _binned(self, problem: FoldProblem) -> Any:
        """Made once for all folds and trials."""
        if "binned" not in problem.cache:
            data, binning = problem.data, {"verbosity": -1, "feature_pre_filter": False, "num_threads": self.n_threads}
            weights = data.weights if np.ptp(data.weights) > 0 else None
            binned = library(self.package).Dataset(
                problem.inputs,
                data.learner_labels,
                weight=weights,
                categorical_feature=problem.encoder.categorical,
                params=binning,
            )
            problem.cache["binned"] = binned.construct()
        return problem.cache["binned"]

    def _boost(self, problem: FoldProblem, fold: int, options: Mapping[str, Any]) -> Trees:
        lightgbm, data, n_outputs = library(self.package), problem.data, problem.data.objective.n_outputs
        with _BINNING:
            train, held = (self._binned(problem).subset(rows.tolist()).construct() for rows in problem.folds[fold])
        budget = problem.budget_for(fold)

        def watch_time(state: Any) -> None:
            if budget.is_spent():
                raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list)

        fixed = {
            **(named := _named_objective(data.objective)),
            "num_class": n_outputs,
            "bagging_freq": int(len(problem.folds[fold][0]) * options["bagging_fraction"] >= 2),
            "early_stopping_round": self.patience,
            "seed": problem.seed + fold,
            "num_threads": self.n_threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        start, judging = np.zeros(1), {}
        if not named:
            newton = Newton.of(*(data.take(rows) for rows in problem.folds[fold]))
            fixed |= {"objective": lambda raw, _: newton.pulls(raw), "metric": "none"}
            start, judging = newton.start, {"feval": lambda raw, _: ("loss", newton.held_loss(raw), False)}
        if problem.signs.any():
            fixed["monotone_constraints"] = problem.signs.tolist()
        # With gaps, "advanced" often breaks a constraint, and "intermediate" now and then. "basic" is about 1% worse.
        for way in ("intermediate", "basic"):
            given = {**options, **fixed, "monotone_constraints_method": way}
            booster = lightgbm.train(given, train, self.max_trees, [held], callbacks=[watch_time], **judging)
            trees = replace(trees := lightgbm_trees(booster), baseline=trees.baseline + start)
            if not (problem.signs.any() and trees.breaks(problem.signs).any()):
                return trees
        # Where the labels part cleanly, leaves that should be equal differ in their last digit.
        trees = replace(trees, values=trees.values.round(12))
        if trees.breaks(problem.signs).any():
            raise SolverError("LightGBM grew a tree that is not monotone. Use the method trees.")
        return trees


def _named_objective(objective: Objective) -> dict[str, Any]:
    """Nothing for ordered classes, which LightGBM lacks, or for a quantile, which it refuses to keep monotone."""
    if isinstance(objective, Tweedie):
        return {"objective": objective.name} | (
            {"tweedie_variance_power": objective.power} if 1 < objective.power < 2 else {}
        )
    plain = "multiclass" if objective.n_outputs > 1 else "binary" if objective.classifies else "regression"
    return {} if objective.name else {"objective": plain}


@estimator_dataclass
class LightGBMRegressor(Regressor, LightGBM):
    """LightGBM with monotone constraints, averaged over inner folds. Every tree is checked after it is grown."""


@estimator_dataclass
class LightGBMClassifier(Classifier, LightGBM):
    """The classifier that matches `LightGBMRegressor`."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("learning_rate", low=0.02, high=0.2)
    yield Dimension("n_leaves", low=3, high=128)
    yield Dimension("least_leaf_rows", low=2, high=100)
    yield Dimension("column_share", low=0.3, high=1.0)
    yield Dimension("l2", low=0.01, high=30.0)


METHOD = Method(
    "lightgbm",
    "Monotone LightGBM",
    regressor=LightGBMRegressor,
    classifier=LightGBMClassifier,
    space=_space,
    packages=("lightgbm",),
    warm_up=LightGBM._warm_up,
    checkpoint_growth=None,
    suites=("default", "field", "yardstick"),
    position=110,
)
