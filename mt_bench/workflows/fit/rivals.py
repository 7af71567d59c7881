"""The models that a user's model is compared with, and how each does on the held-out rows."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed
from mt_bench.auditing.violations import summarise
from mt_bench.bench.evaluation import FoldEvaluator, SampleSizes, train
from mt_bench.bench.judging import Judged
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.recording import Unrecorded
from mt_bench.constraints import Constraint, ShapeConstraint, Slope
from mt_bench.constraints.checks import population_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.registry import suite
from mt_bench.methods.blend import BlendClassifier, BlendRegressor
from mt_bench.workflows.fit.choosing import ChosenMethod

HELD_OUT = SampleSizes(scored=100_000, probed=1_000)  # so that checking stays cheap beside training
_FEWEST_COMPARED = 20  # held-out rows, under which a bootstrap says little


@dataclass(frozen=True)
class HeldOutResult:
    """One model's scores and audit on the held-out rows."""

    name: str
    judged: Judged
    audit: pd.DataFrame

    @classmethod
    def of(cls, name: str, model: Any, evaluator: FoldEvaluator, *, decide: bool = False) -> "HeldOutResult":
        """With `decide`, the audit also tries to prove each constraint."""
        judged = Judged.of(model, evaluator.rows_to_score("test", HELD_OUT))
        audit = evaluator.audit(model, "test", HELD_OUT, decide=decide)
        return cls(name, judged, audit)

    @property
    def model(self) -> Any:
        return self.judged.model

    @property
    def figures(self) -> dict[str, float]:
        figures = {f"test_{name}": value for name, value in self.judged.scores.items()}
        if not self.audit.empty:
            figures |= summarise(self.audit.drop(columns="verdict", errors="ignore"))
        return figures

    def loss_over(self, other: "HeldOutResult") -> Estimate:
        """The ratio of the two losses, or NaN where it would mean little."""
        losses = self.judged.losses
        other_losses = other.judged.losses
        if len(losses) < _FEWEST_COMPARED or not 0 < other_losses.sum() < np.inf:
            return Estimate(np.nan)
        return self.judged.resampled.ratio(losses, other_losses)


@dataclass(frozen=True)
class Comparison:
    """The results of the user's model and of its rivals."""

    chosen: HeldOutResult
    unbound: HeldOutResult | None  # the same method without the population constraints, if there are any
    yardstick: HeldOutResult | None  # monotone LightGBM, which does not get those either
    baseline: HeldOutResult  # trees with no constraint

    def __iter__(self) -> Iterator[HeldOutResult]:
        return filter(None, (self.chosen, self.unbound, self.yardstick, self.baseline))


def compare(table: UserTable, chosen: ChosenMethod, evaluator: FoldEvaluator) -> Comparison:
    """Train the rivals of the chosen estimator, which is fitted already, and score them all."""
    seed = chosen.request.seed
    result = HeldOutResult.of(chosen.choice.label, chosen.estimator, evaluator, decide=True)
    populations = population_constraints(table.constraints)
    if not populations:
        yardstick = _yardstick(table, chosen, chosen.estimator, "", evaluator)
        return Comparison(result, None, yardstick, _baseline(table, seed, evaluator))

    kinds = dict.fromkeys(type(constraint).__name__ for constraint in populations)
    suffix = f" without {listed(kinds)}"
    others = tuple(constraint for constraint in table.constraints if constraint not in populations)
    relaxed_table = dataclasses.replace(table, constraints=others)
    unbound = _unbound(relaxed_table, chosen, suffix, evaluator)
    yardstick = _yardstick(relaxed_table, chosen, unbound.model if unbound else None, suffix, evaluator)
    return Comparison(result, unbound, yardstick, _baseline(table, seed, evaluator))


def train_rival(
    table: UserTable, constraints: Sequence[Constraint], method: str, seed: int, evaluator: FoldEvaluator
) -> Any:
    """A method at its defaults, fitted to the training rows under these constraints."""
    task = dataclasses.replace(table.task, constraints=tuple(constraints))
    model = build_estimator(task, method, {}, seed)
    train(model, evaluator, Unrecorded())
    return model


def member_records(estimator: Any) -> list[dict[str, Any]]:
    """Those of a fitted blend. Any other estimator has none."""
    return estimator.member_records_ if isinstance(estimator, BlendRegressor | BlendClassifier) else []


def _unbound(table: UserTable, chosen: ChosenMethod, suffix: str, evaluator: FoldEvaluator) -> HeldOutResult | None:
    if not chosen.takes_constraints:
        return None
    try:
        model = chosen.estimator_for(table)
        train(model, evaluator, Unrecorded())
        return HeldOutResult.of(chosen.choice.label + suffix, model, evaluator)
    except InputError:  # a setting may need the constraint
        return None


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
    if has_limits or estimator.objective_.name:
        return None
    member = copy.copy(estimator.estimators_[name])
    if estimator.objective_.classifies and estimator.threshold is not None:
        member.threshold = estimator.threshold  # so that the two accuracies can be compared
    return member
