"""The goal of a search on a task, and what else its validation figures depend on."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.bench.evaluation import FoldEvaluator
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints.checks import population_constraints, rule_constraints, shape_constraints
from mt_bench.constraints.rule import RULE_TOLERANCE
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.estimators.registry import suite
from mt_bench.schema.special import as_special
from mt_bench.selection.goal import SHAPE_BUDGET, Goal


def goal_for(task: Task, split: Split, n_folds: int, max_violation: float | None) -> Goal:
    budgets = chosen_budgets(task, max_violation)
    constant = [_figures_of_constant_model(task, split, fold) for fold in range(n_folds)]
    goal = Goal(_loss_name(task), budgets, label_spread(task, split), constant)
    if not goal.has_room:
        raise InputError(f"A constant is already perfect on {task.name}, so there is nothing to tune.")
    return goal


def chosen_budgets(task: Task, max_violation: float | None) -> dict[str, float]:
    """The default budgets, with `max_violation` in place of the first."""
    budgets = default_budgets(task)
    if max_violation is not None:
        if not budgets:
            raise InputError(f"{task.name} has no constraint, so --max-violation has no effect. Drop it.")
        budgets[next(iter(budgets))] = max_violation
    return budgets


def default_budgets(task: Task) -> dict[str, float]:
    """A limit for each measure that the task has. The first is the one that is called the violation."""
    budgets = {"avg_violation": SHAPE_BUDGET} if shape_constraints(task.constraints) else {}
    for constraint in population_constraints(task.constraints):
        if constraint.budget is not None:
            budgets[constraint.measure_name] = max(constraint.budget, budgets.get(constraint.measure_name, 0.0))
    for rule in rule_constraints(task.constraints):
        budgets[rule.measure_name] = RULE_TOLERANCE
    return budgets


def label_spread(task: Task, split: Split) -> float:
    """The standard deviation of the labels or of their classes' numbers, or 1 if they are all alike."""
    labels = split.y_train.dropna()
    numbers = labels if task.problem == "regression" else pd.factorize(labels)[0]
    return float(np.std(numbers)) or 1.0


def task_identity(task: Task, split: Split) -> dict[str, Any]:
    """What validation figures depend on. The test rows are no part of it."""
    training = Split(split.X_train, split.y_train, split.X_test.iloc[:0], split.y_test.iloc[:0])
    identity: dict[str, Any] = {
        "training data": training.digest(),
        "constraints": ", ".join(map(repr, task.constraints)),
        "audit copies": task.audit_copies,
        **task.objective_choice.parameters,
    }
    if task.roles.names:
        identity["roles"] = str(task.roles)
    if task.roles.offset:
        identity["offset"] = task.roles.offset
    if task.special:
        identity["special codes"] = str(as_special(task.special))
    return dict(json.loads(json.dumps(identity)))  # as a study gives it back


def _loss_name(task: Task) -> str:
    """Never AUC: it would not notice a model that shrinks its violations by shrinking all its predictions."""
    if task.objective_choice.loss_name:
        return task.objective_choice.loss_name
    if task.problem == "regression":
        return "mse"
    return "error" if task.main_metric == "accuracy" else "log_loss"


def _figures_of_constant_model(task: Task, split: Split, fold: int) -> Mapping[str, Any]:
    (constant_method,) = suite("floor")
    evaluator = FoldEvaluator(task, split, fold, blind=True)
    train = evaluator.parts["train"]
    model = build_estimator(task, constant_method, {}, 0)
    return evaluator.figures(model.fit(train.X, train.y, **train.weighing))
