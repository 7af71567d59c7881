"""Boosting the symmetric trees of one inner fold."""

import math
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.symmetric_trees.binning import Feature, binning_of, ranked_categories
from mt_bench.models.symmetric import MOST_LEVELS, SymmetricTrees
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem
from mt_bench.training.lockstep import Checkpoint
from mt_bench.training.numba import boosting
from mt_bench.training.numba.growing import Columns
from mt_bench.training.numba.losses import coded

_PLENTY_OF_ROWS = 20_000  # past which a tree's splits are chosen on a sample of them
_COLUMN_SHARE = 0.8  # at most, of the columns that they are chosen from
_RESIDUAL_LIMIT = 3.5  # in root mean squares, for choosing splits
_LONGEST_LOG_STEP = 2.0  # Newton's step overshoots where a label lies far above its prediction


class TreeOptions(NamedTuple):
    """The estimator's options of these names, and some that it does not offer."""

    depth: int | None
    learning_rate: float
    fade: float
    l2: float
    noise: float = 1.0  # on a split's gain, in units of what chance alone would gain
    warm_up: int = 1  # the trees over which the rate and the fade rise
    row_share: float = 1.0  # at most


class FoldRows:
    """One fold, as the kernels take it. `shared_bins` are those of the `shared` features, for all rows."""

    def __init__(
        self, options: TreeOptions, problem: FoldProblem, fold: int, shared: list[Feature], shared_bins: Array
    ) -> None:
        data = problem.data
        train = problem.folds[fold].train
        self._rng = np.random.default_rng([problem.seed, fold])

        ranked = list(ranked_categories(problem, train))  # they read the labels, so each fold has its own
        bins = shared_bins
        if ranked:
            bins = np.concatenate([shared_bins, binning_of(ranked)(problem.inputs)])
        self._binning = binning_of(shared + ranked)
        sources = self._binning.sources
        n_bins = bins.max(axis=1).astype(np.int64) + 1
        self._columns = Columns(n_bins, problem.signs[sources], problem.groups.inputs[sources])

        self._baseline = float(data.objective.intercept(data.targets[train], data.weights[train])[0])
        self._train = self._rows_at_baseline(bins, train)
        self._held_out = self._rows_at_baseline(bins, problem.validation_rows[fold])
        self._targets = data.targets[train, 0].astype(np.float32)
        self._weights = data.weights[train].astype(np.float32)

        n_usable = np.count_nonzero(n_bins > 1)
        self._settings = boosting.Settings(
            loss=coded(data.objective.kernel_loss),
            rate=float(options.learning_rate),
            longest_step=_LONGEST_LOG_STEP if data.objective.has_log_link else math.inf,
            l2=options.l2 * _penalty_unit(data, self._baseline),
            noise=options.noise,
            fade=float(options.fade),
            row_share=min(math.sqrt(_PLENTY_OF_ROWS / len(train)), options.row_share),
            n_columns=math.ceil(min(_COLUMN_SHARE * n_usable, 3 * math.sqrt(n_usable))),
            residual_limit=_RESIDUAL_LIMIT if data.objective.kernel_loss == "mse" else math.inf,
            warm_up=options.warm_up,
        )
        self._depth = options.depth or _default_depth(len(problem.folds[0].train))

    def _rows_at_baseline(self, bins: Array, rows: Array) -> boosting.Rows:
        return boosting.Rows(bins.take(rows, axis=1), np.full(len(rows), self._baseline))


class TreeTrainer(FoldRows):
    """The `IncrementalTrainer` of one fold's `SymmetricTrees`."""

    def __init__(
        self, options: TreeOptions, problem: FoldProblem, fold: int, shared: list[Feature], shared_bins: Array
    ) -> None:
        super().__init__(options, problem, fold, shared, shared_bins)
        self._trees = boosting.TreeArrays(
            features=np.zeros((0, self._depth), np.int32),
            thresholds=np.zeros((0, self._depth), np.uint8),
            values=np.zeros((0, 2**self._depth), np.float32),
        )

    def advance(self, steps: int) -> Checkpoint:
        """Add so many trees."""
        n_trees_before = len(self._trees.values)
        # Padding copies, so the earlier checkpoints keep their values when trees are fitted again.
        trees = boosting.TreeArrays(*(np.pad(array, [(0, steps), (0, 0)]) for array in self._trees))
        if self._settings.n_columns:  # with nothing to split on, all leaves stay 0
            seed = int(self._rng.integers(2**31))
            boosting.boost(
                self._train,
                self._held_out,
                self._targets,
                self._weights,
                self._columns,
                self._settings,
                seed,
                trees,
                n_trees_before,
            )
        self._trees = trees
        member = SymmetricTrees(self._binning, trees.features, trees.thresholds, trees.values, self._baseline)
        return Checkpoint(member, self._held_out.scores[:, None].copy())


def _default_depth(n_rows: int) -> int:
    depth = round(math.log2(n_rows) / 2 - 0.3)
    return min(max(depth, 1), MOST_LEVELS)


def _penalty_unit(data: TrainingData, baseline: float) -> float:
    """The gradient's variance over the curvature. A penalty in these units shrinks a leaf by its evidence."""
    objective = data.objective
    if objective.name is None:
        return 0.25 if objective.classifies else 1.0  # a class has at most that curvature
    scores = np.full_like(data.targets, baseline)
    gradients = data.weights * objective.gradient(scores, data.targets)[:, 0]
    curvatures = data.weights * objective.curvature(scores, data.targets)[:, 0]
    return max(float(np.mean(gradients**2) / np.mean(curvatures)), 1e-6)
