"""The models that a user's model is compared with, and how each does on the held-out rows."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mt_bench._utils.listener import Listener
from mt_bench._utils.words import listed
from mt_bench.bench.evaluation import FoldEvaluator, train
from mt_bench.bench.judging import Judged
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.recording import Unrecorded
from mt_bench.constraints import Constraint, ShapeConstraint, Slope
from mt_bench.constraints.checks import measured_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.registry import suite
from mt_bench.training.outliers import OutlierWarning
from mt_bench.workflows.fit.choosing import ChosenMethod
from mt_bench.workflows.fit.held_out import HELD_OUT, HeldOutResult, member_records
from mt_bench.workflows.fit.incumbent import Incumbent, judge_incumbent
from mt_bench.workflows.fit.shape_costs import ShapeCost, costed_shapes, measure_cost


@dataclass(frozen=True)
class Comparison:
    """The results of the user's model and of its rivals."""

    chosen: HeldOutResult
    unbound: HeldOutResult | None  # the same method without the population constraints, if there are any
    yardstick: HeldOutResult | None  # monotone LightGBM, which does not get those either
    baseline: HeldOutResult  # trees with no constraint
    shape_cost: ShapeCost | None  # with the same method under no shape but directions and orders
    incumbent: Incumbent | None

    @property
    def unshaped(self) -> HeldOutResult | None:
        return self.shape_cost.unshaped if self.shape_cost else None

    @property
    def incumbents(self) -> list[HeldOutResult]:
        return self.incumbent.results if self.incumbent else []

    def __iter__(self) -> Iterator[HeldOutResult]:
        return filter(None, (self.chosen, self.unshaped, self.unbound, *self.incumbents, self.yardstick, self.baseline))


def compare(
    table: UserTable, chosen: ChosenMethod, evaluator: FoldEvaluator, listener: Listener, *, measures_shapes: bool
) -> Comparison:
    """Train the rivals of the chosen estimator, which is fitted already, and score them all."""
    result = HeldOutResult.of(chosen.choice.label, chosen.estimator, evaluator, decide=True)
    shape_cost = _shape_cost(table, chosen, result, evaluator, listener) if measures_shapes else None
    baseline = _baseline(table, chosen.request.seed, evaluator)
    incumbent = judge_incumbent(chosen.estimator, evaluator)
    populations = measured_constraints(table.constraints)
    if not populations:
        yardstick = _yardstick(table, chosen, chosen.estimator, "", evaluator)
        return Comparison(result, None, yardstick, baseline, shape_cost, incumbent)

    kinds = dict.fromkeys(type(constraint).__name__ for constraint in populations)
    suffix = f" without {listed(kinds)}"
    others = tuple(constraint for constraint in table.constraints if constraint not in populations)
    unbound = _refit(table, chosen, evaluator, others, chosen.choice.label + suffix)
    relaxed_table = dataclasses.replace(table, constraints=others)
    yardstick = _yardstick(relaxed_table, chosen, unbound.model if unbound else None, suffix, evaluator)
    return Comparison(result, unbound, yardstick, baseline, shape_cost, incumbent)


def train_rival(
    table: UserTable, constraints: Sequence[Constraint], method: str, seed: int, evaluator: FoldEvaluator
) -> Any:
    """A method at its defaults, fitted to the training rows under these constraints."""
    task = dataclasses.replace(table.task, constraints=tuple(constraints))
    model = build_estimator(task, method, {}, seed)
    train(model, evaluator, Unrecorded())
    return model


def _refit(
    table: UserTable, chosen: ChosenMethod, evaluator: FoldEvaluator, constraints: Sequence[Constraint], name: str
) -> HeldOutResult | None:
    """The chosen method, with its settings, under other constraints."""
    if not chosen.takes_constraints:
        return None
    try:
        model = chosen.estimator_for(dataclasses.replace(table, constraints=tuple(constraints)))
        with warnings.catch_warnings(action="ignore", category=OutlierWarning):  # the user's own model has told of them
            train(model, evaluator, Unrecorded())
        return HeldOutResult.of(name, model, evaluator)
    except InputError:  # a setting may need the constraint
        return None


def _shape_cost(
    table: UserTable, chosen: ChosenMethod, result: HeldOutResult, evaluator: FoldEvaluator, listener: Listener
) -> ShapeCost | None:
    if not (chosen.takes_constraints and costed_shapes(table.constraints)):
        return None

    @functools.cache
    def constant_loss() -> float:
        constant = train_rival(table, (), "constant", chosen.request.seed, evaluator)
        judged = Judged.of(constant, evaluator.rows_to_score("test", HELD_OUT))
        return float(judged.losses.sum() / judged.weights.sum())

    refit = functools.partial(_refit, table, chosen, evaluator)
    return measure_cost(table.constraints, result, refit, constant_loss, listener)


def _yardstick(
    table: UserTable, chosen: ChosenMethod, fitted: Any, suffix: str, evaluator: FoldEvaluator
) -> HeldOutResult | None:
    """`fitted` is the chosen method under the constraints of `table`, or None."""
    (method,) = suite("yardstick")
    if chosen.choice.name == method:
        return None
    try:
        model = _reusable_member(fitted, method, table.constraints)
        if model is None:
            model = train_rival(table, table.constraints, method, chosen.request.seed, evaluator)
        return HeldOutResult.of(method + suffix, model, evaluator)
    except UnsupportedError:
        return None


def _baseline(table: UserTable, seed: int, evaluator: FoldEvaluator) -> HeldOutResult:
    (method,) = suite("baseline")
    try:
        model = train_rival(table, (), method, seed, evaluator)
    except UnsupportedError:  # it does not take every objective
        (method,) = suite("yardstick")
        model = train_rival(table, (), method, seed, evaluator)
    return HeldOutResult.of(f"unconstrained {method}", model, evaluator)


def _reusable_member(estimator: Any, name: str, constraints: Sequence[Constraint]) -> Any:
    """A blend's member of this name, which need not be trained again, or None."""
    is_fully_trained = any(record["member"] == name and not record["cut_short"] for record in member_records(estimator))
    if not is_fully_trained:
        return None
    # A blend applies limits and further objectives to the whole, so then a member alone is no finished model.
    has_limits = any(
        isinstance(constraint, Slope) or not isinstance(constraint, ShapeConstraint) for constraint in constraints
    )
    if has_limits or estimator.objective_.name or estimator.offset_:
        return None
    member = copy.copy(estimator.estimators_[name])
    if estimator.objective_.classifies and estimator.threshold is not None:
        member.threshold = estimator.threshold  # so that the two accuracies can be compared
    return member
