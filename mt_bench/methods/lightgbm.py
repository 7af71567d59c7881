"""Monotone LightGBM, bagged over inner folds."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench.constraints import Interactions
from mt_bench.errors import SolverError, require_number
from mt_bench.estimators.boosters import SMALL_TABLE, BoosterEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import ORDER_GUARANTEES, SupportTable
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
    """A LightGBM booster on each inner fold.

    Parameters
    ----------
    n_leaves : int, optional
        The most leaves of a tree. The default is 31, or 8 under 3,000 rows.
    least_leaf_rows : int, optional
        The fewest rows in a leaf. The default is 20, or 5 under 3,000 rows.
    l2 : float, default=0.0
        The L2 penalty on the leaves' values.
    """

    package = "lightgbm"
    support: ClassVar[SupportTable] = {**ORDER_GUARANTEES, Interactions: "guaranteed"}

    n_leaves: int | None = None
    least_leaf_rows: int | None = None
    l2: float = 0.0

    def _check(self, data: TrainingData) -> None:
        if self.n_leaves is not None:
            require_number("n_leaves", self.n_leaves, 2, 4096, whole=True)
        if self.least_leaf_rows is not None:
            require_number("least_leaf_rows", self.least_leaf_rows, 1, whole=True)
        require_number("l2", self.l2, 0)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return bag(problem, self._fit_fold, on_step)

    def _fit_fold(self, problem: FoldProblem, fold: int) -> Trees:
        return self._boost(problem, fold, self._tunable_options(problem))

    def _tunable_options(self, problem: FoldProblem) -> dict[str, Any]:
        """Under LightGBM's names."""
        is_small = len(problem.data) < SMALL_TABLE
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves or (8 if is_small else 31),
            "min_data_in_leaf": self.least_leaf_rows or (5 if is_small else 20),
            "lambda_l2": self.l2,
            "feature_fraction": self.column_share,
            "bagging_fraction": self.row_share,
        }

    def _all_options(self, problem: FoldProblem, fold: int, tunable: Mapping[str, Any]) -> dict[str, Any]:
        n_sampled_rows = len(problem.folds[fold].train) * tunable["bagging_fraction"]
        options = {
            **tunable,
            **_objective_options(problem.data.objective),
            "num_class": problem.data.objective.n_outputs,
            "bagging_freq": int(n_sampled_rows >= 2),
            "early_stopping_round": self.patience,
            "seed": problem.seed + fold,
            "num_threads": self.n_threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        if problem.signs.any():
            options["monotone_constraints"] = problem.signs.tolist()
        if problem.groups.are_limiting:
            options["interaction_constraints"] = problem.groups.input_lists()
        return options

    def _binned_rows(self, problem: FoldProblem, rows: Array) -> Any:
        """Some rows as a LightGBM dataset. The table is binned once, for all folds and trials."""
        with _BINNING:
            if "binned" not in problem.cache:
                data = problem.data
                dataset = library(self.package).Dataset(
                    problem.inputs,
                    data.learner_labels,
                    weight=data.weights if np.ptp(data.weights) > 0 else None,
                    categorical_feature=problem.encoder.categorical,
                    params={"verbosity": -1, "feature_pre_filter": False, "num_threads": self.n_threads},
                )
                problem.cache["binned"] = dataset.construct()
            return problem.cache["binned"].subset(rows.tolist()).construct()

    def _boost(self, problem: FoldProblem, fold: int, tunable: Mapping[str, Any]) -> Trees:
        """One fold's trees, checked against the constraints."""
        lightgbm = library(self.package)
        train_rows, held_out_rows = problem.folds[fold]
        train = self._binned_rows(problem, train_rows)
        held_out = self._binned_rows(problem, held_out_rows)
        budget = problem.budget_for(fold)

        def watch_time(state: Any) -> None:
            if budget.is_spent():
                raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list)

        options = self._all_options(problem, fold, tunable)
        arguments: dict[str, Any] = {"callbacks": [watch_time]}
        start = np.zeros(1)
        if "objective" not in options:  # LightGBM is handed our own gradients and loss
            newton = Newton.of(problem.data.take(train_rows), problem.data.take(held_out_rows))
            options |= {"objective": lambda raw, _: newton.gradients(raw), "metric": "none"}
            arguments["feval"] = lambda raw, _: ("loss", newton.held_loss(raw), False)
            start = newton.start

        # With gaps, "advanced" often breaks a constraint, and "intermediate" now and then. "basic" is about 1% worse.
        for method in ("intermediate", "basic"):
            options["monotone_constraints_method"] = method
            trees = lightgbm_trees(lightgbm.train(dict(options), train, self.max_trees, [held_out], **arguments))
            trees = replace(trees, baseline=trees.baseline + start)
            if _obeys(trees, problem):
                return trees
        # Where the labels part cleanly, leaves that should be equal differ in their last digit.
        trees = replace(trees, values=trees.values.round(12))
        if not _obeys(trees, problem):
            raise SolverError("LightGBM grew a tree that breaks a constraint. Use the method symmetric-trees.")
        return trees


def _obeys(trees: Trees, problem: FoldProblem) -> bool:
    if problem.groups.are_limiting and not trees.keeps_to(problem.groups.inputs):
        return False
    return not (problem.signs.any() and trees.breaks(problem.signs).any())


def _objective_options(objective: Objective) -> dict[str, Any]:
    """Nothing for ordered classes, which LightGBM lacks, or for a quantile, which it refuses to keep monotone."""
    if isinstance(objective, Tweedie):
        if 1 < objective.power < 2:
            return {"objective": objective.name, "tweedie_variance_power": objective.power}
        return {"objective": objective.name}
    if objective.name:
        return {}
    if objective.n_outputs > 1:
        return {"objective": "multiclass"}
    return {"objective": "binary" if objective.classifies else "regression"}


@estimator_dataclass
class LightGBMRegressor(Regressor, LightGBM):
    """LightGBM with monotone constraints, averaged over inner folds. Every tree is checked after it is grown."""


@estimator_dataclass
class LightGBMClassifier(Classifier, LightGBM):
    """The classifier that matches `LightGBMRegressor`."""


SPACE = (
    Dimension("learning_rate", low=0.02, high=0.2),
    Dimension("n_leaves", low=3, high=128),
    Dimension("least_leaf_rows", low=2, high=100),
    Dimension("column_share", low=0.3, high=1.0),
    Dimension("row_share", low=0.5, high=1.0),
    Dimension("l2", low=0.01, high=30.0),
)

METHOD = Method(
    "lightgbm",
    "Monotone LightGBM",
    regressor=LightGBMRegressor,
    classifier=LightGBMClassifier,
    space=lambda situation, default: SPACE,
    packages=("lightgbm",),
    warm_up=LightGBM._warm_up,
    checkpoint_growth=None,
    suites=("default", "field", "yardstick"),
    position=110,
)
