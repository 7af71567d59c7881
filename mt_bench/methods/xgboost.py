"""Monotone XGBoost, bagged over inner folds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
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
from mt_bench.training.booster_import import xgboost_trees
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.newton import Newton


@estimator_dataclass
class _XGBoost(BoosterEstimator):
    """An XGBoost booster on each inner fold.

    Parameters
    ----------
    depth : int, optional
        The greatest depth of a tree. The default is 6, or 3 under 3,000 rows.
    """

    package = "xgboost"

    depth: int | None = None

    def _check(self, data: TrainingData) -> None:
        if self.depth is not None:
            require_number("depth", self.depth, 1, 12, whole=True)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return bag(problem, self._fit_fold, on_step)

    def _fit_fold(self, problem: FoldProblem, fold: int) -> Trees:
        data = problem.data
        train_rows, held_out_rows = problem.folds[fold]
        baseline = data.objective.intercept(data.targets[train_rows], data.weights[train_rows])
        options = self._options(problem, fold)
        arguments: dict[str, Any] = {}
        start = baseline
        # XGBoost lacks ordered classes, and its own quantile objective sets the leaves anew, which breaks their order.
        if data.objective.name is not None and not data.objective.has_log_link:
            newton = Newton.of(data.take(train_rows), data.take(held_out_rows))
            start = np.zeros_like(baseline)  # `newton` adds the baseline itself
            options["disable_default_eval_metric"] = True
            arguments = {
                "obj": lambda raw, _: newton.gradients(raw),
                "custom_metric": lambda raw, _: ("loss", newton.held_loss(raw)),
                "maximize": False,
            }
        booster = library(self.package).train(
            options,
            self._matrix(problem, train_rows, start),
            self.max_trees,
            evals=[(self._matrix(problem, held_out_rows, start), "held")],
            early_stopping_rounds=self.patience,
            verbose_eval=False,
            **arguments,
        )
        trees = xgboost_trees(booster[: booster.best_iteration + 1], baseline)
        if problem.signs.any() and trees.breaks(problem.signs).any():
            raise SolverError("XGBoost grew a tree that is not monotone. Use the method lightgbm or trees.")
        return trees

    def _options(self, problem: FoldProblem, fold: int) -> dict[str, Any]:
        return {
            **_objective_options(problem.data.objective),
            "monotone_constraints": tuple(problem.signs.tolist()),
            "max_depth": self.depth or (3 if len(problem.data) < SMALL_TABLE else 6),
            "learning_rate": self.learning_rate,
            "colsample_bytree": self.column_share,
            "subsample": self.row_share,
            "seed": problem.seed + fold,
            "nthread": self.n_threads,
        }

    def _matrix(self, problem: FoldProblem, rows: Array, start: Array) -> Any:
        """Some rows as XGBoost takes them, with the scores that boosting starts from."""
        categorical = problem.encoder.categorical
        return library(self.package).DMatrix(
            problem.inputs[rows],
            problem.data.learner_labels[rows],
            weight=problem.data.weights[rows],
            base_margin=np.tile(start, (len(rows), 1)),
            feature_types=["c" if position in categorical else "q" for position in range(len(problem.signs))],
            enable_categorical=True,
            nthread=self.n_threads,
        )


def _objective_options(objective: Objective) -> dict[str, Any]:
    if isinstance(objective, Tweedie):
        if objective.name == "tweedie":
            return {"objective": "reg:tweedie", "tweedie_variance_power": objective.power}
        return {"objective": "count:poisson" if objective.name == "poisson" else "reg:gamma"}
    if objective.n_outputs > 1:
        return {"objective": "multi:softprob", "num_class": objective.n_outputs}
    return {"objective": "binary:logistic" if objective.classifies else "reg:squarederror"}


@estimator_dataclass
class XGBoostRegressor(Regressor, _XGBoost):
    """XGBoost with monotone constraints, averaged over inner folds. Every tree is checked after it is grown."""


@estimator_dataclass
class XGBoostClassifier(Classifier, _XGBoost):
    """The classifier that matches `XGBoostRegressor`."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("learning_rate", low=0.02, high=0.2)
    yield Dimension("depth", low=2, high=10)
    yield Dimension("column_share", low=0.3, high=1.0)
    yield Dimension("row_share", low=0.5, high=1.0)


METHOD = Method(
    "xgboost",
    "Monotone XGBoost",
    regressor=XGBoostRegressor,
    classifier=XGBoostClassifier,
    space=_space,
    packages=("xgboost",),
    extra="rivals",
    warm_up=_XGBoost._warm_up,
    checkpoint_growth=None,
    suites=("field",),
    position=130,
)
