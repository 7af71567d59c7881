"""What a trial is judged by: validation loss under a budget on validation violations, both free of units."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mt_bench.bench.evaluation import FoldEvaluator
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.estimators.registry import suite
from mt_bench.schema.special import as_special

SHAPE_BUDGET = 1e-3  # average violation, in standard deviations of the labels
LEAST_GAIN = 0.25  # of the best gain over the constant model; a trial that keeps less is nearly constant
_HIGHEST_LOSS, _HAIR = 10.0, 1e-6

WITHIN_BUDGET, LEVEL = "within budget", "level with the default"
OVER_BUDGET, NEARLY_CONSTANT = "over budget", "nearly constant"

Folds = Sequence[Mapping[str, Any]]


class Standing(NamedTuple):
    """The trial with the lowest `value` is chosen."""

    name: str
    value: float


def default_budgets(task: Task) -> dict[str, float]:
    """A limit for each measure that the task has. The first is the one that is called the violation."""
    budgets = {"avg_violation": SHAPE_BUDGET} if shape_constraints(task.constraints) else {}
    for constraint in population_constraints(task.constraints):
        if constraint.budget is not None:
            budgets[constraint.measure_name] = max(constraint.budget, budgets.get(constraint.measure_name, 0.0))
    return budgets


def label_spread(task: Task, split: Split) -> float:
    labels = split.y_train.dropna()
    return float(np.std(labels if task.problem == "regression" else pd.factorize(labels)[0])) or 1.0


def task_identity(task: Task, split: Split) -> dict[str, Any]:
    """What validation figures depend on. The test rows are no part of it."""
    training = Split(split.X_train, split.y_train, split.X_test.iloc[:0], split.y_test.iloc[:0])
    constraints = ", ".join(map(repr, task.constraints))
    identity = {"training data": training.digest(), "constraints": constraints, "audit copies": task.audit_copies}
    identity |= task.objective_choice.parameters | ({"roles": str(task.roles)} if task.roles.names else {})
    identity = json.loads(json.dumps(identity))  # as a study gives it back
    return identity | ({"special codes": str(as_special(task.special))} if task.special else {})


@dataclass(frozen=True)
class Goal:
    """`constant` has the constant model's figures on each fold."""

    metric: str
    budgets: Mapping[str, float]
    spread: float
    constant: Folds

    @classmethod
    def of(cls, task: Task, split: Split, n_folds: int, max_violation: float | None) -> "Goal":
        budgets = default_budgets(task)
        if max_violation is not None:
            if not budgets:
                raise InputError(f"{task.name} has no constraint, so --max-violation has no effect. Drop it.")
            budgets[next(iter(budgets))] = max_violation
        constant, (floor,) = [], suite("floor")
        for fold in range(n_folds):
            evaluator = FoldEvaluator(task, split, fold, blind=True)
            train, model = evaluator.parts["train"], build_estimator(task, floor, {}, 0)
            constant.append(evaluator.figures(model.fit(train.X, train.y, **train.weighing)))
        # Not AUC: it would not notice a model that shrinks its violations by shrinking all its predictions.
        metric = "mse" if task.problem == "regression" else "error" if task.main_metric == "accuracy" else "log_loss"
        goal = cls(task.objective_choice.loss_name or metric, budgets, label_spread(task, split), constant)
        if not goal._raw_loss(constant[:1]) > 0:
            raise InputError(f"A constant is already perfect on {task.name}, so there is nothing to tune.")
        return goal

    @property
    def budget_in_words(self) -> str:
        units = {"avg_violation": " standard deviations of the labels"}
        return (
            " and ".join(f"{name} ≤ {limit:g}{units.get(name, '')}" for name, limit in self.budgets.items()) or "none"
        )

    def _raw_loss(self, folds: Folds) -> float:
        return float(sum(1 - f["val_accuracy"] if self.metric == "error" else f[f"val_{self.metric}"] for f in folds))

    def loss(self, folds: Folds) -> float:
        """The loss as a share of the constant model's on the same folds."""
        return self._raw_loss(folds) / self._raw_loss(self.constant[: len(folds)])

    def measures(self, folds: Folds) -> dict[str, float]:
        units = {name: self.spread if name == "avg_violation" else 1.0 for name in self.budgets}
        return {name: float(np.mean([fold[f"val_{name}"] for fold in folds])) / unit for name, unit in units.items()}

    def violation(self, folds: Folds) -> float:
        return next(iter(self.measures(folds).values()), 0.0)

    def excess(self, folds: Folds, *, at_best: bool = False) -> float:
        """How far over budget, in budgets. `at_best` takes the folds still to come to have no violation."""
        share = len(folds) / len(self.constant) if at_best else 1.0
        pairs = [(value * share, self.budgets[name]) for name, value in self.measures(folds).items()]
        return sum(max(value - limit, 0.0) / (limit or SHAPE_BUDGET) for value, limit in pairs)

    def loss_ceiling(self, losses: Sequence[float]) -> float:
        """The loss from which a trial counts as nearly constant, among trials with these losses."""
        if self.excess(self.constant) > 0:
            return float("inf")  # the constant breaks the constraint, which may well cost more than its loss
        return 1 - LEAST_GAIN * max(1 - min(losses, default=1.0), 0.0)

    def is_clearly_lower(self, folds: Folds, other: Folds) -> bool:
        """Whether the 95% interval of a paired t test puts the loss below the other's.

        The pairs are blocks of validation rows or, for trials that did not keep those, whole folds.
        """
        pairs = list(zip(folds, other, strict=True))
        if all(own.get("blocks") and theirs.get("blocks") for own, theirs in pairs):
            gaps = np.concatenate([np.subtract(own["blocks"], theirs["blocks"]) for own, theirs in pairs])
        else:
            gaps = np.array([self._raw_loss([own]) - self._raw_loss([theirs]) for own, theirs in pairs])
        if len(gaps) < 2:
            return False
        return bool(gaps.mean() + stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps) < 0)

    def standing(self, folds: Folds, default: Folds | None, complete: Sequence[Folds]) -> Standing:
        """Of a complete trial, beside the default setting and the other `complete` trials.

        optuna-dashboard calls the trial with the lowest value best, whatever its constraints. So the value ranks the
        trials as we do: it is the loss for those that can win, and lies above every such loss for the rest.
        """
        loss, excess = self.loss(folds), self.excess(folds)
        ceiling = self.loss_ceiling([loss, *map(self.loss, complete)])
        top = 1.0 if np.isfinite(ceiling) else _HIGHEST_LOSS
        if loss >= ceiling:
            return Standing(NEARLY_CONSTANT, 2 * top + (0 if folds is default else loss / (1 + loss)))
        if excess > 0:
            return Standing(OVER_BUDGET, top + excess / (1 + excess))
        if default and folds is not default and self.excess(default) == 0:
            to_beat = self.loss(default)
            if loss <= to_beat < top and not self.is_clearly_lower(folds, default):
                return Standing(LEVEL, to_beat + _HAIR)
        return Standing(WITHIN_BUDGET, min(loss, top))

    def reason_to_prune(self, folds: Folds, complete: Sequence[Folds]) -> str:
        """Only trials that could win set the bar, or those that ignore the constraint would prune all the others."""
        ceiling = self.loss_ceiling([self.loss(other) for other in complete])
        rivals = [other for other in complete if self.excess(other) == 0 and self.loss(other) < ceiling]
        if rivals and self.excess(folds, at_best=True) > 0:
            return "It can no longer meet the budget."
        if len(rivals) >= 2 and self.loss(folds) > np.median([self.loss(other[: len(folds)]) for other in rivals]):
            return "Its loss is above the median of the trials within budget."
        return ""
