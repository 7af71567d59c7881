"""A model that is a short table of scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from mt_bench.constraints import Decreasing, FairnessConstraint, Increasing, Interactions, Ordered, Peak, Valley
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.labels import Outcomes
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import SupportTable
from mt_bench.estimators.table import Report
from mt_bench.methods.additive.learner import TableLearner, TableOptions
from mt_bench.models.additive import AdditiveTables, CellTotals
from mt_bench.models.base import Constant, Stacked
from mt_bench.models.sums import terms_of
from mt_bench.objectives import Quantiles
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.folds import Fit, FoldProblem, OnStep, OutOfFoldFit

_SUPPORT: SupportTable = {
    **dict.fromkeys((Increasing, Decreasing, Ordered, Peak, Valley, Interactions), "guaranteed"),
    FairnessConstraint: "encouraged",
}


@estimator_dataclass
class _Additive(FoldEstimator):
    """What `AdditiveRegressor` and `AdditiveClassifier` share.

    Parameters
    ----------
    max_bins : int, default=16
        The most bins of a column, beside those of its gaps and codes. A column gets only as many as lower the loss.
    min_rows : int, optional
        The fewest training rows in a bin of numbers or categories. The default is 30, or 2% of the rows if
        that is less. Gaps and codes get their own bins however rare they are, and their scores are shrunk.
    max_pairs : int, default=6
        The most pairs of columns that get a table. If `Interactions` allows no more than this, each of its pairs gets
        one. Otherwise they are chosen on held-out rows, and there may be none.
    """

    support = _SUPPORT
    objectives = FURTHER_OBJECTIVES
    keeps_totals = True

    max_bins: int = 16
    min_rows: int | None = None
    max_pairs: int = 6
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int | None = None

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        return self._learner().fit_folds(problem, on_step)

    def _check(self, data: TrainingData) -> None:
        require_one_output(data, "the additive model")
        if isinstance(data.objective, Quantiles) and len(data.objective.levels) > 1:
            raise UnsupportedError(
                "An additive model has one score, and so one quantile. Give --quantiles one level, such as 0.5, "
                "or use the method blend."
            )
        require_number("max_bins", self.max_bins, 2, 100, whole=True)
        if self.min_rows is not None:
            require_number("min_rows", self.min_rows, 1, whole=True)
        require_number("max_pairs", self.max_pairs, 0, 100, whole=True)
        check_threads(self.n_threads)
        super()._check(data)

    def _budget(self) -> ComputeBudget:
        return ComputeBudget.of(self.n_threads)

    def _learner(self) -> TableLearner:
        return TableLearner(TableOptions(self.max_bins, self.min_rows, self.max_pairs), self.constraints_)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        learner = self._learner()
        self._fit_wrapped(learner, learner, data, rng, report)

    def _keep(self, fit: Fit) -> None:
        super()._keep(replace(fit, model=_as_one_sum(fit.model)))

    def _tally(self, outcomes: Outcomes) -> None:
        model: AdditiveTables = self.model_
        weights = outcomes.weights
        summands = (np.ones(len(weights)), weights, weights * outcomes.actual, weights * outcomes.expected)
        tables = []
        for table in model.tables:
            cells = table.cells(model.schema, outcomes.rows)
            tables.append(replace(table, totals=CellTotals(*(table.sums(cells, values) for values in summands))))
        self.model_ = replace(model, tables=tuple(tables))


def _as_one_sum(model: Any) -> AdditiveTables:
    """The wrappers leave a weighted sum of constants and of fits that have the same bins."""
    if isinstance(model, Stacked):  # of one quantile
        (model,) = model.members
    terms = list(terms_of(model))
    constant = sum(weight * term.scores.item() for weight, term in terms if isinstance(term, Constant))
    fits = [(weight, term) for weight, term in terms if not isinstance(term, Constant)]
    first: AdditiveTables = fits[0][1]
    tables = [
        replace(table, scores=np.sum([weight * fit.tables[number].scores for weight, fit in fits], axis=0))
        for number, table in enumerate(first.tables)
    ]
    baseline = constant + sum(weight * fit.baseline for weight, fit in fits)
    return replace(first, baseline=float(baseline), tables=tuple(tables))


@estimator_dataclass
class AdditiveRegressor(Regressor, _Additive):
    """A short table: a score for each of a few round bins of each column, and for the cells of a few pairs of columns.

    A row's scores add up to its prediction or, under a log link, to the logarithm of its rate. Every table obeys the
    directions, orders, peaks and valleys by itself. `export` writes the model as a workbook, as SQL or as ONNX.

    Examples
    --------
    The labels fall from 3 to 1 where the model must rise, so those two doses share a bin.

    >>> import numpy as np
    >>> from mt_bench import AdditiveRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 20)
    >>> model = AdditiveRegressor(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class AdditiveClassifier(Classifier, _Additive):
    """The scorecard that matches `AdditiveRegressor`, for two classes or ordered ones. Its scores add up to log-odds.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench import AdditiveClassifier
    >>> from mt_bench.constraints import Increasing
    >>> debt = np.arange(100.0)[:, None]
    >>> defaulted = np.where(debt[:, 0] < 60, "no", "yes")
    >>> model = AdditiveClassifier(constraints=[Increasing(0)], random_state=0).fit(debt, defaulted)
    >>> model.predict([[10.0], [90.0]]).tolist()
    ['no', 'yes']
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
