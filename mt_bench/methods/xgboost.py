"""Monotone XGBoost, bagged over inner folds."""

from collections.abc import Iterator, Mapping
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
from mt_bench.objectives import Tweedie
from mt_bench.training.bagging import bag
from mt_bench.training.booster_import import xgboost_trees
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.newton import Newton


@estimator_dataclass
class _XGBoost(BoosterEstimator):
    package = "xgboost"

    depth: int | None = None  # 6, or 3 for a small table

    def _check(self, data: TrainingData) -> None:
        require_number("depth", 1 if self.depth is None else self.depth, 1, 12, whole=True)
        super()._check(data)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return bag(problem, self._member, on_step)

    def _member(self, problem: FoldProblem, fold: int) -> Trees:
        xgboost, data, n_outputs = library(self.package), problem.data, problem.data.objective.n_outputs
        baseline = data.objective.intercept(*(part[problem.folds[fold][0]] for part in (data.targets, data.weights)))
        is_named = data.objective.name is None or data.objective.has_log_link
        train, held = (
            xgboost.DMatrix(
                problem.inputs[rows],
                data.learner_labels[rows],
                weight=data.weights[rows],
                base_margin=np.tile(baseline * is_named, (len(rows), 1)),
                feature_types=["c" if at in problem.encoder.categorical else "q" for at in range(len(problem.signs))],
                enable_categorical=True,
                nthread=self.n_threads,
            )
            for rows in problem.folds[fold]
        )
        options = {
            "objective": "binary:logistic" if data.objective.classifies else "reg:squarederror",
            "monotone_constraints": tuple(problem.signs.tolist()),
            "max_depth": self.depth or (3 if len(data) < SMALL_TABLE else 6),
            "learning_rate": self.learning_rate,
            "colsample_bytree": self.column_share,
            "subsample": self.row_share,
            "seed": problem.seed + fold,
            "nthread": self.n_threads,
        }
        if n_outputs > 1:
            options |= {"objective": "multi:softprob", "num_class": n_outputs}
        if isinstance(data.objective, Tweedie):
            options |= _log_link_options(data.objective)
        stopping = {"evals": [(held, "held")], "early_stopping_rounds": self.patience, "verbose_eval": False}
        if not is_named:  # its own quantile objective sets the leaves anew, which breaks their order
            newton = Newton.of(*(data.take(rows) for rows in problem.folds[fold]))
            options |= {"disable_default_eval_metric": True}
            stopping |= {"obj": lambda raw, _: newton.pulls(raw), "maximize": False}
            stopping["custom_metric"] = lambda raw, _: ("loss", newton.held_loss(raw))
        booster = xgboost.train(options, train, self.max_trees, **stopping)
        trees = xgboost_trees(booster[: booster.best_iteration + 1], baseline)
        if problem.signs.any() and trees.breaks(problem.signs).any():
            raise SolverError("XGBoost grew a tree that is not monotone. Use the method lightgbm or trees.")
        return trees


def _log_link_options(objective: Tweedie) -> dict[str, Any]:
    if objective.name == "tweedie":
        return {"objective": "reg:tweedie", "tweedie_variance_power": objective.power}
    return {"objective": "count:poisson" if objective.name == "poisson" else "reg:gamma"}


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
