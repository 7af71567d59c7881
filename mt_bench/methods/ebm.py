"""The explainable boosting machine of InterpretML: a sum of boosted shapes of one or two features."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mt_bench._utils.libraries import library
from mt_bench.errors import require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import MONOTONE_ENCOURAGED
from mt_bench.models.learner import Learner
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit


@estimator_dataclass
class _EBM(FoldEstimator):
    support = MONOTONE_ENCOURAGED

    n_interactions: int = 20  # pairs of free features: it leaves the constrained ones out of them
    max_rounds: int = 50_000

    def _check(self, data: TrainingData) -> None:
        require_number("n_interactions", self.n_interactions, 0, whole=True)
        require_number("max_rounds", self.max_rounds, 1, whole=True)
        super()._check(data)
        library("interpret.glassbox")

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        """It bags by itself, so it gets all the folds at once, and has no scores of held-out rows."""
        problem = problem.with_table_inputs()
        glassbox, data = library("interpret.glassbox"), problem.data
        bags = np.zeros((len(data), len(problem.folds)), np.int8)
        for bag, (train, held) in zip(bags.T, problem.folds, strict=True):
            bag[held], bag[train] = -1, 1
        kind = (
            glassbox.ExplainableBoostingClassifier
            if data.objective.classifies
            else glassbox.ExplainableBoostingRegressor
        )
        machine = kind(
            feature_types=[
                "nominal" if at in problem.encoder.categorical else "continuous" for at in range(len(problem.signs))
            ],
            monotone_constraints=problem.signs.tolist() if problem.signs.any() else None,
            interactions=self.n_interactions if data.objective.n_outputs == 1 else 0,
            max_rounds=self.max_rounds,
            outer_bags=len(problem.folds),
            n_jobs=1,
            random_state=problem.seed,
        )
        labels = data.learner_labels.astype(int if data.objective.classifies else float)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Missing values detected")  # which its plots do not show
            machine.fit(problem.inputs, labels, data.weights if np.ptp(data.weights) > 0 else None, bags=bags)
        classes = machine.classes_.astype(int) if data.objective.classifies else None
        model = Learner(machine, data.objective, classes)
        on_step(problem.as_fit(model), {"n_terms": len(machine.term_features_)})
        return problem.as_result(model, np.full_like(problem.validation.targets, np.nan))


@estimator_dataclass
class EBMRegressor(Regressor, _EBM):
    """An explainable boosting machine with monotone constraints. Its shapes are not checked."""


@estimator_dataclass
class EBMClassifier(Classifier, _EBM):
    """The classifier that matches `EBMRegressor`."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("n_interactions", (0, 5, 20, 60))


METHOD = Method(
    "ebm",
    "Monotone explainable boosting machine",
    regressor=EBMRegressor,
    classifier=EBMClassifier,
    space=_space,
    packages=("interpret",),
    extra="rivals",
    warm_up=lambda _: library("interpret.glassbox"),
    checkpoint_growth=None,
    suites=("field",),
    position=150,
)
