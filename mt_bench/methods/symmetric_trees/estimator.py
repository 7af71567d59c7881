"""Boosting symmetric trees under monotone constraints."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from sklearn.utils import Tags

from mt_bench._utils.arrays import Array
from mt_bench.errors import SolverError, require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import FAIR_MONOTONE_GUARANTEES
from mt_bench.methods.symmetric_trees.binning import Feature, binning_of, ranked_categories, shared_features
from mt_bench.models.base import Mean
from mt_bench.models.symmetric import MOST_LEVELS, SymmetricTrees
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.lockstep import Stage, StoppingSchedule, train_together
from mt_bench.training.numba import boosting
from mt_bench.training.numba.losses import coded

_ROW_SHARE, _MOST_COLUMNS = 0.7, 0.8  # that a tree's splits are chosen on
_PLENTY = 40_000  # rows, past which that share shrinks
_NOISE = 1.0  # on a split's gain, in units of what chance alone would gain
_LONGEST_LOG_STEP = 2.0  # Newton's step overshoots where a label lies far above its prediction


def _noise_of(data: TrainingData, baseline: float) -> float:
    """The gradient's variance over the curvature. A penalty in these units shrinks a leaf by its evidence."""
    if (objective := data.objective).name is None:
        return 0.25 if objective.classifies else 1.0  # a class has at most that curvature
    start = np.full_like(data.targets, baseline), data.targets
    variance = np.mean((data.weights * objective.gradient(*start)[:, 0]) ** 2)
    return max(float(variance / np.mean(data.weights * objective.curvature(*start)[:, 0])), 1e-6)


class _Course:
    """One fold's trees on their way."""

    def __init__(
        self, options: "_Symmetric", problem: FoldProblem, fold: int, shared: list[Feature], bins: Array
    ) -> None:
        data, train, self._rng = problem.data, problem.folds[fold][0], np.random.default_rng([problem.seed, fold])
        own = list(ranked_categories(problem, train))
        self._binning = binning_of(shared + own)
        bins = np.concatenate([bins, binning_of(own)(problem.inputs)]) if own else bins
        self._baseline = float(data.objective.intercept(data.targets[train], data.weights[train])[0])
        self._train, self._held = (
            boosting.Rows(bins.take(rows, axis=1), np.full(len(rows), self._baseline))
            for rows in (train, problem.validation_rows[fold])
        )
        self._labels = data.targets[train, 0].astype(np.float32), data.weights[train].astype(np.float32)
        self._n_bins = bins.max(axis=1).astype(np.int64) + 1
        self._signs, usable = problem.signs[self._binning.sources], np.count_nonzero(self._n_bins > 1)
        self._settings = boosting.Settings(
            *coded(data.objective.kernel_loss),
            rate=float(options.learning_rate),
            longest_step=_LONGEST_LOG_STEP if data.objective.has_log_link else math.inf,
            l2=options.l2 * _noise_of(data, self._baseline),
            noise=_NOISE,
            fade=float(options.fade),
            row_share=_ROW_SHARE * min(math.sqrt(_PLENTY / len(train)), 1),
            n_columns=math.ceil(min(_MOST_COLUMNS * usable, 4 * math.sqrt(usable))),
        )
        # A depth between two whole numbers is shared out among the folds.
        depth = options.depth or math.floor(math.log2(len(train)) / 2 - 0.3 + (fold + 0.5) / len(problem.folds))
        depth = min(max(depth, 1), MOST_LEVELS)
        self._trees: tuple[Array, ...] = (
            np.zeros((0, depth), np.int32),
            np.zeros((0, depth), np.uint8),
            np.zeros((0, 2**depth), np.float32),
        )

    def advance(self, steps: int) -> tuple[SymmetricTrees, Array]:
        # These are copies, so the earlier members keep their values when trees are revisited.
        features, thresholds, values = self._trees = tuple(np.pad(part, [(0, steps), (0, 0)]) for part in self._trees)
        if self._settings.n_columns:
            rows, seed = (self._train, self._held, *self._labels), int(self._rng.integers(2**31))
            boosting.boost(*rows, self._n_bins, self._signs, self._settings, seed, *self._trees, len(values) - steps)
        trees = SymmetricTrees(self._binning, features, thresholds, values, self._baseline)
        return trees, self._held.scores[:, None].copy()


@estimator_dataclass
class _Symmetric(FoldEstimator):
    support = FAIR_MONOTONE_GUARANTEES
    objectives = FURTHER_OBJECTIVES

    depth: int | None = None
    learning_rate: float = 0.15
    fade: float = 0.4
    l2: float = 3.0
    max_trees: int = 1500
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_one_output(data, "symmetric trees")
        require_number("depth", 1 if self.depth is None else self.depth, 1, MOST_LEVELS, whole=True)
        require_number("learning_rate", self.learning_rate, 0, 1, above=True)
        require_number("fade", self.fade, 0, 1)
        require_number("l2", self.l2, 0, above=True)
        require_number("max_trees", self.max_trees, 1, 100_000, whole=True)
        check_threads(self.n_threads)
        super()._check(data)

    def _budget(self) -> ComputeBudget:
        return ComputeBudget.of(self.n_threads)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        shared = shared_features(problem, np.random.default_rng(problem.seed))
        bins = binning_of(shared)(problem.inputs)
        courses = [_Course(self, problem, fold, shared, bins) for fold in range(len(problem.folds))]

        def on_check(best: Stage, latest: Stage) -> None:
            on_step(problem.as_fit(Mean(best.members)), {"trees": latest.steps, "held_out_loss": latest.loss})

        pace = StoppingSchedule(self.max_trees, stride=0.1, patience=0.25)
        best = train_together(courses, problem.validation, pace, problem.budget, on_check)
        if any(member.breaks(problem.signs).any() for member in best.members):
            raise SolverError("A symmetric tree is not monotone. Use the method lightgbm, and please report this.")
        self.n_trees_ = best.steps
        return problem.as_result(Mean(best.members), best.scores)


@estimator_dataclass
class SymmetricTreesRegressor(Regressor, _Symmetric):
    """Boosted trees in which each level has one split, and whose leaves are projected to be monotone.

    A monotone tree cannot take back what an earlier one overdid. So with each new tree, an earlier one loses the share
    `fade` of its values and is fitted again. docs/blend.md explains the design.
    """


@estimator_dataclass
class SymmetricTreesClassifier(Classifier, _Symmetric):
    """The binary classifier that matches `SymmetricTreesRegressor`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@functools.cache
def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    column = np.arange(12.0)
    SymmetricTreesRegressor(max_trees=1, n_threads=1, random_state=0).fit(column[:, None], column).predict([[0]])
