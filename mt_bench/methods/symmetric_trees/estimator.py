"""Boosting symmetric trees under monotone constraints."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from mt_bench.errors import SolverError, require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import FAIR_SHAPE_GUARANTEES
from mt_bench.methods.symmetric_trees.binning import binning_of, shared_features
from mt_bench.methods.symmetric_trees.coefficients import CAUTIONS, CLEAR_LEAD, RACE_FROM, CoefficientTrainer
from mt_bench.methods.symmetric_trees.merging import mean_of_coefficient_trees, mean_of_trees
from mt_bench.methods.symmetric_trees.trainer import TreeOptions, TreeTrainer
from mt_bench.models.base import Mean, Weighted
from mt_bench.models.symmetric import MOST_LEVELS
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.lockstep import IncrementalTrainer, Stage, StoppingSchedule, train_together
from mt_bench.training.mixing import mix_weights, mixed
from mt_bench.training.stopping import IS_KEPT

_MANY_TREES = 500  # from which on further ones have to pay for their time and their size
_LEAST_GAIN = 0.002  # of the loss, from the last quarter of the trees


@estimator_dataclass
class _Symmetric(FoldEstimator):
    """What `SymmetricTreesRegressor` and `SymmetricTreesClassifier` share.

    Parameters
    ----------
    depth : int, optional
        The levels of each tree, from 1 to 8. The default is about half of log₂(rows).
    learning_rate : float, default=0.25
        The share of its Newton step that a leaf takes. The first third of `max_trees` work up to it, and to `fade`,
        from 15% of each.
    fade : float, default=0.75
        The share of its values that an earlier tree loses before it is fitted again, from 0 to 1.
    l2 : float, default=7.5
        The penalty on the leaves' values. The higher it is, the more a leaf with few rows is shrunk.
    max_trees : int, default=1500
        The most trees for each fold. All folds stop together, at the lowest loss on their pooled held-out rows.
        From 500 trees on, they also stop once the last quarter of the trees has gained under 0.2%.
        With a curvature, `Edgeworth` or `RangeDominance`, two sets of trees are mixed, and each may have this many.

    Attributes
    ----------
    n_trees_ : int
        The number of trees that each fold's member kept.
    """

    support = FAIR_SHAPE_GUARANTEES
    objectives = FURTHER_OBJECTIVES
    shrinks_rare_states = True

    depth: int | None = None
    learning_rate: float = 0.25
    fade: float = 0.75
    l2: float = 7.5
    max_trees: int = 1500
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_one_output(data, "symmetric trees")
        if self.depth is not None:
            require_number("depth", self.depth, 1, MOST_LEVELS, whole=True)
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
        warm_up = math.ceil(self.max_trees / 3)
        options = TreeOptions(self.depth, self.learning_rate, self.fade, self.l2, warm_up=warm_up)
        folds = range(len(problem.folds))
        if not len(problem.heights):
            plain_trainers = [TreeTrainer(options, problem, fold, shared, bins) for fold in folds]
            best, _ = self._boost(problem, plain_trainers, on_step, losses_to_beat={})
            self.n_trees_ = best.steps
            return problem.as_result(mean_of_trees(best.members), best.scores)

        stages = []
        losses_to_beat: dict[int, float] = {}
        for number, caution in enumerate(CAUTIONS):
            trainers = [CoefficientTrainer(options, problem, fold, shared, bins, caution) for fold in folds]
            share = problem.with_share_of_time(1 / (len(CAUTIONS) - number))
            best, losses = self._boost(share, trainers, on_step, losses_to_beat)
            stages.append(best)
            losses_to_beat = {trees: CLEAR_LEAD * loss for trees, loss in losses.items() if trees >= RACE_FROM}
        scores = [stage.scores for stage in stages]
        weights = mix_weights(problem.validation, scores)
        kept = [stage for stage, weight in zip(stages, weights, strict=True) if weight]
        self.n_trees_ = sum(stage.steps for stage in kept)
        means: tuple[Any, ...] = tuple(mean_of_coefficient_trees(stage.members) for stage in kept)
        return problem.as_result(Weighted(means, weights[weights > 0]), mixed(scores, weights))

    def _boost(
        self,
        problem: FoldProblem,
        trainers: Sequence[IncrementalTrainer],
        on_step: OnStep,
        losses_to_beat: dict[int, float],
    ) -> tuple[Stage, dict[int, float]]:
        """The best stage, and the lowest loss so far at each number of trees that was checked."""
        lowest_losses: dict[int, float] = {}

        def on_check(best: Stage, latest: Stage) -> None:
            lowest_losses[latest.steps] = best.loss
            figures = {"trees": latest.steps, "held_out_loss": latest.loss, IS_KEPT: latest is best}
            on_step(problem.as_fit(Mean(best.members)), figures)

        def gives_up(n_trees: int, best: Stage) -> bool:
            is_trailing = best.loss > losses_to_beat.get(n_trees, math.inf)
            return is_trailing or _has_levelled_off(lowest_losses, n_trees)

        schedule = StoppingSchedule(self.max_trees, stride=0.1, patience=0.25, gives_up=gives_up)
        best = train_together(trainers, problem.validation, schedule, problem.budget, on_check)
        if any(member.breaks(problem.signs).any() for member in best.members):
            raise SolverError("A symmetric tree is not monotone. Use the method lightgbm, and please report this.")
        return best, lowest_losses


def _has_levelled_off(lowest_losses: dict[int, float], n_trees: int) -> bool:
    if n_trees < _MANY_TREES:
        return False
    # The checks lie 10% apart, so this reaches the third one back, at about three quarters of the trees.
    earlier_loss = min(loss for trees, loss in lowest_losses.items() if trees <= 0.76 * n_trees)
    return lowest_losses[n_trees] > (1 - _LEAST_GAIN) * earlier_loss


@estimator_dataclass
class SymmetricTreesRegressor(Regressor, _Symmetric):
    """Boosted trees in which each level has one split, and whose leaves are projected to be monotone.

    A monotone tree cannot take back what an earlier one overdid. So with each new tree, an earlier one loses the share
    `fade` of its values and is fitted again.

    Examples
    --------
    The labels fall from 3 to 1 where the model must rise, so both get their mean.

    >>> import numpy as np
    >>> from mt_bench import SymmetricTreesRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 20)
    >>> model = SymmetricTreesRegressor(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class SymmetricTreesClassifier(Classifier, _Symmetric):
    """The binary classifier that matches `SymmetricTreesRegressor`.

    Examples
    --------
    The chance of the second class is told to rise, so the dip in the labels is levelled out.

    >>> import numpy as np
    >>> from mt_bench import SymmetricTreesClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat(["no", "yes", "yes", "yes"], 20)
    >>> y[40:45] = "no"
    >>> model = SymmetricTreesClassifier(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0], [2.0]])[:, 1].round(1).tolist()
    [0.9, 0.9]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@functools.cache
def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    column = np.arange(12.0)
    model = SymmetricTreesRegressor(max_trees=1, n_threads=1, random_state=0)
    model.fit(column[:, None], column)
    model.predict([[0]])
