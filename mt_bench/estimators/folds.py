"""The base of the methods that train on inner folds. It puts the wrappers around their fold learner."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mt_bench.constraints import Constraint
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.table import Report
from mt_bench.models.shaped import Shaping
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import Fit, FoldLearner, FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.outliers import problem_without_harmful_outliers
from mt_bench.training.shaping.candidates import choose_shaping
from mt_bench.training.shaping.checks import check_shapes
from mt_bench.training.wrappers.balancing import Balanced
from mt_bench.training.wrappers.cut_points import WithCutPoints
from mt_bench.training.wrappers.fair_reweighting import FairReweighting
from mt_bench.training.wrappers.quantiles import for_quantiles
from mt_bench.training.wrappers.rare_states import WithRareStatesShrunk
from mt_bench.training.wrappers.slope_limits import SlopeLimits, WithSlopeLimits, check_slopes


@estimator_dataclass
class FoldEstimator(ConstrainedEstimator):
    """A method that writes `fit_folds`, and so gets every objective, fairness bound and slope limit that it lists.

    Parameters
    ----------
    n_folds : int, default=5
        The number of inner folds. A member trains on each, stops by the rows that its fold holds out, and the
        members are averaged.
    """

    learns_states = True
    shrinks_rare_states: ClassVar[bool] = False  # another library's booster stays as that library made it

    constraints: Sequence[Constraint] | None = None
    n_folds: int = 5
    random_state: int | None = None

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        """Train on inner folds that are made already, as a blend has its members do.

        Parameters
        ----------
        problem : FoldProblem
            The rows, the targets and the folds.
        on_step : callable
            It gets the fit so far, and figures for the history.

        Returns
        -------
        OutOfFoldFit
            The model, and its scores for the rows that the folds held out.
        """
        raise NotImplementedError

    def _budget(self) -> ComputeBudget:
        return ComputeBudget()

    def _check(self, data: TrainingData) -> None:
        check_slopes(self.constraints_, self.schema_, self.objective_)
        check_shapes(self.constraints_, self.schema_, data)
        require_number("n_folds", self.n_folds, 2, whole=True)
        if self._populations and isinstance(data.objective, Quantiles | Ordinal):
            raise UnsupportedError(f"{self._populations[0]} is not for quantiles or ordered classes. Predict a mean.")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        self._fit_wrapped(self, self, data, rng, report)

    def _fit_wrapped(
        self, learner: FoldLearner, pilot: FoldLearner, data: TrainingData, rng: np.random.Generator, report: Report
    ) -> None:
        """The `pilot` is a quick learner, for the wrappers that need a first fit."""

        def on_step(fit: Fit, figures: dict[str, float]) -> None:
            self._keep(fit)
            report(figures)

        budget = self._budget()

        def make_problem(data: TrainingData, shaping: Shaping | None) -> FoldProblem:
            return FoldProblem.of(data, self.schema_, self.constraints_, shaping, self.n_folds, rng, budget)

        shaping = choose_shaping(self.constraints_, self.schema_, data.unfilled[data.is_labelled])
        problem, data = problem_without_harmful_outliers(make_problem, data, self.schema_, shaping, pilot)
        self._keep(self._wrapped(learner, pilot, data).fit_folds(problem, on_step))

    def _wrapped(self, learner: FoldLearner, pilot: FoldLearner, data: TrainingData) -> FoldLearner:
        if self.shrinks_rare_states:
            learner = WithRareStatesShrunk(learner)
            pilot = WithRareStatesShrunk(pilot)
        if self._populations:
            learner = FairReweighting(learner, pilot, self.constraints_, self.schema_, data)
        if isinstance(data.objective, Quantiles):
            learner = for_quantiles(learner, self.constraints_)
        if isinstance(data.objective, Ordinal):
            learner = WithCutPoints(learner, pilot)
        if data.objective.has_log_link:
            learner = Balanced(learner)
        # The limits come last, so that nothing moves the model after them.
        return WithSlopeLimits(learner, SlopeLimits.of(self.constraints_, self.schema_, data))

    def _keep(self, fit: Fit) -> None:
        self.model_ = fit.model
        self.objective_ = fit.objective

    def _finish(self, data: TrainingData) -> None:
        """The wrappers have left nothing to do."""
