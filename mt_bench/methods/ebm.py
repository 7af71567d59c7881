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
from mt_bench.training.directions import require_whole_ranges
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit


@estimator_dataclass
class _EBM(FoldEstimator):
    """One machine with InterpretML's defaults, whose outer bags are the inner folds.

    Parameters
    ----------
    n_interactions : int, default=20
        The most terms for pairs of features. It leaves the constrained ones out of them, and a target of more than
        two classes gets none.
    max_rounds : int, default=50000
        The most rounds of boosting. The held-out rows usually stop it earlier.
    """

    support = MONOTONE_ENCOURAGED

    n_interactions: int = 20
    max_rounds: int = 50_000

    def _check(self, data: TrainingData) -> None:
        require_number("n_interactions", self.n_interactions, 0, whole=True)
        require_number("max_rounds", self.max_rounds, 1, whole=True)
        require_whole_ranges(self.constraints_, "An EBM is")
        super()._check(data)
        library("interpret.glassbox")

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        # It bags by itself, so it gets all the folds at once, and has no scores of held-out rows.
        problem = problem.with_table_inputs()
        data = problem.data
        bags = np.zeros((len(data), len(problem.folds)), np.int8)
        for number, fold in enumerate(problem.folds):
            bags[fold.held_out, number] = -1
            bags[fold.train, number] = 1
        labels = data.learner_labels.astype(int if data.objective.classifies else float)
        weights = data.weights if np.ptp(data.weights) > 0 else None

        machine = self._new_machine(problem)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Missing values detected")  # which its plots do not show
            machine.fit(problem.inputs, labels, weights, bags=bags)
        classes = machine.classes_.astype(int) if data.objective.classifies else None
        model = Learner(machine, data.objective, classes)
        on_step(problem.as_fit(model), {"n_terms": len(machine.term_features_)})
        return problem.as_result(model, np.full_like(problem.validation.targets, np.nan))

    def _new_machine(self, problem: FoldProblem) -> Any:
        glassbox = library("interpret.glassbox")
        objective = problem.data.objective
        kind = glassbox.ExplainableBoostingClassifier if objective.classifies else glassbox.ExplainableBoostingRegressor
        is_categorical = np.isin(np.arange(len(problem.signs)), problem.encoder.categorical)
        return kind(
            feature_types=np.where(is_categorical, "nominal", "continuous").tolist(),
            monotone_constraints=problem.signs.tolist() if problem.signs.any() else None,
            interactions=self.n_interactions if objective.n_outputs == 1 else 0,
            max_rounds=self.max_rounds,
            outer_bags=len(problem.folds),
            n_jobs=1,
            random_state=problem.seed,
        )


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
