"""fairlearn's `ThresholdOptimizer`, behind our reading of tables and our constraints."""

from typing import Any, ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, PopulationConstraint
from mt_bench.errors import InputError, UnsupportedError, require_number
from mt_bench.estimators.fairlearn_base import FairlearnClassifier
from mt_bench.estimators.method import Method
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.support import MONOTONE_ENCOURAGED, SupportTable
from mt_bench.estimators.table import Report
from mt_bench.models.random_classifiers import GroupThresholds, Lottery
from mt_bench.training.data import TrainingData


@estimator_dataclass
class ThresholdOptimizerClassifier(FairlearnClassifier):
    """fairlearn's post-processing, which fits the learner once and gives each group random thresholds of its own.

    It takes two classes and one fairness constraint. It needs the group when it predicts, so that must be an input.
    Under `EqualizedOdds` it leaves no gap at all, whatever the bound. `predict_proba` gives the chances with which it
    answers each class, and the bound is about those. They are not the classes' probabilities. `predict` gives the
    likelier answer, which need not be fair.

    Parameters
    ----------
    grid_size : int, default=1000
        The number of steps from 0 to 1 in which a group's rate is searched.
    """

    support: ClassVar[SupportTable] = {
        **MONOTONE_ENCOURAGED,
        **dict.fromkeys((DIDI, EqualOpportunity, EqualizedOdds), "encouraged"),
    }

    grid_size: int = 1000

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        require_number("grid_size", self.grid_size, 1, 10**6, whole=True)
        learner = self._new_learner(data, np.random.default_rng(0))
        if not hasattr(learner, "predict_proba"):
            raise InputError(f"{type(learner).__name__} has no predict_proba to set thresholds on. Choose another.")
        if len(self._populations) > 1:
            raise UnsupportedError(f"{self._name} takes one fairness constraint. Use exponentiated-gradient or mt.")
        for constraint in self._populations:
            self._check_groups(constraint, data.labelled())

    def _check_groups(self, constraint: PopulationConstraint, data: TrainingData) -> None:
        for feature in constraint.features:
            if isinstance(feature, str) and feature not in self.schema_.names:
                raise UnsupportedError(
                    f"{self._name} needs {feature!r} when it predicts, so it cannot be hidden. "
                    "Make it an input, or use exponentiated-gradient or mt."
                )
            position = self.schema_.position(feature)
            if (data.unfilled[:, position] != data.rows[:, position]).any():
                raise UnsupportedError(f"{self._name} needs each row's group, but {feature!r} has gaps. Fill them.")
        _, group_of_row = self._groups(constraint, data)
        shares = np.bincount(group_of_row, data.learner_labels) / np.bincount(group_of_row)
        if ((shares == 0) | (shares == 1)).any():
            raise UnsupportedError(f"{self._name} needs both classes in each group of {constraint}. Merge small ones.")

    def _positions(self, constraint: PopulationConstraint) -> tuple[int, ...]:
        return tuple(map(self.schema_.position, constraint.features))

    def _groups(self, constraint: PopulationConstraint, data: TrainingData) -> tuple[Array, Array]:
        """Each group's values in the protected columns, and each row's group."""
        return np.unique(data.rows[:, list(self._positions(constraint))], axis=0, return_inverse=True)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        from fairlearn.postprocessing import ThresholdOptimizer

        data = data.labelled()
        inputs = self._encoder(data.rows, float)
        labels = data.learner_labels.astype(int)
        learner = self._new_learner(data, rng).fit(inputs, labels)
        scorer = self._as_model(learner)
        if not self._populations:
            self.model_ = Lottery((scorer,), np.ones(1))
            return

        (constraint,) = self._populations
        groups, group_of_row = self._groups(constraint, data)
        parity, tolerance = self._parity(constraint, data)
        optimizer = ThresholdOptimizer(
            estimator=learner,
            constraints=parity,
            tol=tolerance,
            grid_size=self.grid_size,
            prefit=True,
            predict_method="predict_proba",
        )
        optimizer.fit(inputs, labels, sensitive_features=group_of_row)
        rules = optimizer.interpolated_thresholder_.interpolation_dict
        lotteries = np.array([_thresholds_and_chances(rules[number]) for number in range(len(groups))])
        self.model_ = GroupThresholds(scorer, self._positions(constraint), groups, lotteries[:, 0], lotteries[:, 1])

    def _parity(self, constraint: PopulationConstraint, data: TrainingData) -> tuple[str, float | None]:
        """fairlearn's name for the constraint, and by how much two groups' rates may differ under it."""
        if isinstance(constraint, EqualizedOdds):
            return "equalized_odds", None  # fairlearn has no tolerance for this one
        if isinstance(constraint, EqualOpportunity):
            rate = "false_positive_rate" if constraint.among == "negative" else "true_positive_rate"
            return f"{rate}_parity", constraint.gap
        totals = data.totals(constraint, self.schema_)
        return "demographic_parity", totals.bound / _largest_didi(totals.sizes)


def _largest_didi(sizes: Array) -> float:
    """The index of two classes when the groups' rates are as far apart as a gap of 1 allows.

    That is when some of the smallest groups are at one end, and the others at the other.

    >>> _largest_didi(np.array([10, 30]))
    2.0
    """
    shares_below = np.cumsum(np.sort(sizes)) / sizes.sum()
    n_below = np.arange(1, len(sizes) + 1)
    indices = 2 * (n_below * (1 - shares_below) + (len(sizes) - n_below) * shares_below)
    return float(indices.max()) or 1.0  # a single group has no index


def _thresholds_and_chances(rule: Any) -> tuple[list[float], list[float]]:
    """One group's rule. Where fairlearn ignores the score and tosses a coin, the threshold is infinite."""
    ignoring = rule.get("p_ignore", 0.0)
    coin = rule.get("prediction_constant", 0.0)
    thresholds = [rule.operation0.threshold, rule.operation1.threshold, -np.inf, np.inf]
    chances = [(1 - ignoring) * rule.p0, (1 - ignoring) * rule.p1, ignoring * coin, ignoring * (1 - coin)]
    return thresholds, chances


METHOD = Method(
    "threshold-optimizer",
    "fairlearn's random thresholds for each group, which it needs to predict",
    classifier=ThresholdOptimizerClassifier,
    packages=("fairlearn",),
    extra="rivals",
    warm_up=lambda _: library("fairlearn.postprocessing"),
    checkpoint_growth=None,
    suites=("fairness",),
    position=175,
)
