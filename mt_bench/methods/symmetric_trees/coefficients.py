"""Boosting one inner fold's trees, where they also give the coefficients of basis functions."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.symmetric_trees.binning import Feature
from mt_bench.methods.symmetric_trees.trainer import FoldRows, TreeOptions
from mt_bench.models.coefficients import CoefficientTrees
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.training.folds import FoldProblem
from mt_bench.training.lockstep import Checkpoint
from mt_bench.training.numba.coefficient_boosting import Coefficients, boost_coefficients
from mt_bench.training.numba.sloped_leaves import Functions

# Where the curves differ between rows, it is best for every tree to give its leaves slopes. Where they do not, those
# slopes are noise, and a tree should have them only on clear evidence. So both are trained, and then mixed.
CAUTIONS = (0.0, 2.5)
# From this many trees on, the second set gives up once the first had a clearly lower loss with as many trees.
RACE_FROM = 450
CLEAR_LEAD = 1.004

_LEAST_VARIANCE = 1e-3  # a function that hardly varies in this fold must still be penalised


class CoefficientTrainer(FoldRows):
    """The `IncrementalTrainer` of one fold's `CoefficientTrees`."""

    def __init__(
        self,
        options: TreeOptions,
        problem: FoldProblem,
        fold: int,
        shared: list[Feature],
        shared_bins: Array,
        caution: float,
    ) -> None:
        super().__init__(options, problem, fold, shared, shared_bins)
        self._caution = caution
        heights = problem.heights.take(problem.folds[fold].train, axis=1)
        variances = np.maximum(heights.var(axis=1), _LEAST_VARIANCE)
        self._functions = Functions(heights, heights.mean(axis=1), variances, problem.groups.functions)
        self._held_out_heights = problem.heights.take(problem.validation_rows[fold], axis=1)
        self._learnt = Coefficients(
            features=np.zeros((0, self._depth), np.int32),
            thresholds=np.zeros((0, self._depth), np.uint8),
            ends=np.zeros((0, 2, 2**self._depth), np.float32),
            functions=np.zeros(0, np.int32),
            shared=np.zeros(len(heights)),
        )

    def advance(self, steps: int) -> Checkpoint:
        """Add so many trees."""
        *by_tree, shared = self._learnt
        n_trees_before = len(self._learnt.functions)
        # These are copies, so the earlier checkpoints keep their values.
        features, thresholds, ends, functions = (_with_more_trees(array, steps) for array in by_tree)
        self._learnt = Coefficients(features, thresholds, ends, functions, shared.copy())
        boost_coefficients(
            self._train,
            self._held_out,
            self._functions,
            self._held_out_heights,
            self._targets,
            self._weights,
            self._columns,
            self._settings,
            self._caution,
            int(self._rng.integers(2**31)),
            self._learnt,
            n_trees_before,
        )
        return Checkpoint(self._member(), self._held_out.scores[:, None].copy())

    def _member(self) -> CoefficientTrees:
        features, thresholds, ends, functions, shared = self._learnt
        baseline = self._baseline - float(shared @ self._functions.means)
        bottoms = SymmetricTrees(self._binning, features, thresholds, ends[:, 0].copy(), baseline)
        return CoefficientTrees(bottoms, ends[:, 1].copy(), functions.clip(0), shared)


def _with_more_trees(array: Array, count: int) -> Array:
    return np.concatenate([array, np.zeros((count, *array.shape[1:]), array.dtype)])
