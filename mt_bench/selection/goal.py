"""What a trial is judged by: validation loss under a budget on validation violations, both free of units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import number
from mt_bench.constraints.rule import MEASURE_PREFIX

SHAPE_BUDGET = 1e-3  # average violation, in standard deviations of the labels
LEAST_GAIN = 0.25  # of the best gain over the constant model; a trial that keeps less is nearly constant
_HIGHEST_LOSS = 10.0  # of a trial that can win, where the constant model sets no ceiling
_JUST_BEHIND = 1e-6  # added to the default's value, for a trial that is level with it
_MOST_BLOCKS = 20

WITHIN_BUDGET = "within budget"
LEVEL = "level with the default"
OVER_BUDGET = "over budget"
NEARLY_CONSTANT = "nearly constant"

Folds = Sequence[Mapping[str, Any]]


def loss_blocks(losses: Array) -> list[float]:
    """What fixed sets of a fold's validation rows add to its mean loss. Two trials are paired by these."""
    block_of_row = np.arange(len(losses)) % _MOST_BLOCKS
    return list(np.bincount(block_of_row, losses / len(losses)).tolist())


class Standing(NamedTuple):
    """The trial with the lowest `value` is chosen."""

    name: str
    value: float


def _is_of_rule(measure: str) -> bool:
    """A rule is judged on the training rows, since it says nothing of how far new rows may miss it."""
    return measure.startswith(MEASURE_PREFIX)


def in_budgets_unit(measure: str, value: float) -> str:
    """Such as "didi_ratio 0.2". A budget measures `avg_violation` in standard deviations, and a job's run does not."""
    unit = " standard deviations" if measure == "avg_violation" else ""
    return f"{measure} {number(value, 2)}{unit}"


def is_judged_by(figure: str) -> bool:
    """Whether a trial must keep this figure of a fold."""
    return figure.startswith(("val_", f"train_{MEASURE_PREFIX}"))


@dataclass(frozen=True)
class Goal:
    """`metric` names the loss, and `spread` is the unit of average violations.

    `constant` has the constant model's figures on each fold. The methods take a trial's `folds` in the same form.
    """

    metric: str
    budgets: Mapping[str, float]
    spread: float
    constant: Folds

    @property
    def budget_in_words(self) -> str:
        limits = []
        for name, limit in self.budgets.items():
            unit = " standard deviations of the labels" if name == "avg_violation" else ""
            if _is_of_rule(name):
                unit = " on the training rows"
            limits.append(f"{name} ≤ {limit:g}{unit}")
        return " and ".join(limits) or "none"

    @property
    def has_room(self) -> bool:
        """Whether the constant model has any loss, by which the others' can be divided."""
        return self._raw_loss(self.constant[:1]) > 0

    def _raw_loss(self, folds: Folds) -> float:
        if self.metric == "error":
            return float(sum(1 - fold["val_accuracy"] for fold in folds))
        return float(sum(fold[f"val_{self.metric}"] for fold in folds))

    def loss(self, folds: Folds) -> float:
        """The loss as a share of the constant model's on the same folds."""
        return self._raw_loss(folds) / self._raw_loss(self.constant[: len(folds)])

    def measures(self, folds: Folds) -> dict[str, float]:
        """The mean of each measure that has a budget, in the budget's units."""
        means = {}
        for name in self.budgets:
            unit = self.spread if name == "avg_violation" else 1.0
            part = "train" if _is_of_rule(name) else "val"
            means[name] = float(np.mean([fold[f"{part}_{name}"] for fold in folds])) / unit
        return means

    def violation(self, folds: Folds) -> float:
        """The first of the `measures`, or 0 for a task without constraints."""
        return next(iter(self.measures(folds).values()), 0.0)

    def excess(self, folds: Folds, *, at_best: bool = False) -> float:
        """How far over budget, in budgets. `at_best` takes the folds still to come to have no violation."""
        share = len(folds) / len(self.constant) if at_best else 1.0
        total = 0.0
        for name, value in self.measures(folds).items():
            limit = self.budgets[name]
            total += max(value * share - limit, 0.0) / (limit or SHAPE_BUDGET)
        return total

    def loss_ceiling(self, losses: Sequence[float]) -> float:
        """The loss from which a trial counts as nearly constant, among trials with these losses."""
        if self.excess(self.constant) > 0:
            return float("inf")  # the constant breaks the constraint, which may well cost more than its loss
        best_gain = max(1 - min(losses, default=1.0), 0.0)
        return 1 - LEAST_GAIN * best_gain

    def is_clearly_lower(self, folds: Folds, other: Folds) -> bool:
        """Whether the 95% interval of a paired t test puts the loss below the other's.

        The pairs are blocks of validation rows or, for trials that did not keep those, whole folds.
        """
        pairs = list(zip(folds, other, strict=True))
        if all(ours.get("blocks") and theirs.get("blocks") for ours, theirs in pairs):
            differences = np.concatenate([np.subtract(ours["blocks"], theirs["blocks"]) for ours, theirs in pairs])
        else:
            differences = np.array([self._raw_loss([ours]) - self._raw_loss([theirs]) for ours, theirs in pairs])
        if len(differences) < 2:
            return False
        half_width = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
        return bool(differences.mean() + half_width < 0)

    @property
    def value_of_pruned(self) -> float:
        """It lies above that of every `standing`."""
        return 3.0 if self.excess(self.constant) == 0 else 2 * _HIGHEST_LOSS + 1

    def standing(self, folds: Folds, default: Folds | None, complete: Sequence[Folds]) -> Standing:
        """How a complete trial stands against the default setting and the other `complete` trials.

        optuna-dashboard calls the trial with the lowest value best, whatever its constraints. So the value ranks the
        trials as we do: it is the loss for those that can win, and lies above every such loss for the rest.
        """
        loss = self.loss(folds)
        excess = self.excess(folds)
        ceiling = self.loss_ceiling([loss, *map(self.loss, complete)])
        # Trials within budget get values up to `band`, those over it up to twice that, and constant ones still more.
        band = 1.0 if np.isfinite(ceiling) else _HIGHEST_LOSS
        if loss >= ceiling:
            behind_default = 0 if folds is default else loss / (1 + loss)
            return Standing(NEARLY_CONSTANT, 2 * band + behind_default)
        if excess > 0:
            return Standing(OVER_BUDGET, band + excess / (1 + excess))
        if default and folds is not default and self.excess(default) == 0:
            default_loss = self.loss(default)
            if loss <= default_loss < band and not self.is_clearly_lower(folds, default):
                return Standing(LEVEL, default_loss + _JUST_BEHIND)
        return Standing(WITHIN_BUDGET, min(loss, band))

    def reason_to_prune(self, folds: Folds, complete: Sequence[Folds]) -> str:
        """Only trials that could win set the bar, or those that ignore the constraint would prune all the others."""
        ceiling = self.loss_ceiling([self.loss(other) for other in complete])
        rivals = [other for other in complete if self.excess(other) == 0 and self.loss(other) < ceiling]
        if rivals and self.excess(folds, at_best=True) > 0:
            return "It can no longer meet the budget."
        if len(rivals) < 2:
            return ""
        loss = self.loss(folds)
        median = np.median([self.loss(other[: len(folds)]) for other in rivals])
        if loss > median:
            return (
                f"Its loss of {loss:.4g} is above the median of the trials within budget, {median:.4g} on these folds."
            )
        return ""
