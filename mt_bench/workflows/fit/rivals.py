"""The models that stand beside a user's own, and how each does on the held-out rows."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed
from mt_bench.auditing.violations import summarise
from mt_bench.bench.evaluation import FoldEvaluator, Sample, train
from mt_bench.bench.judging import Judged
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.recording import Unrecorded
from mt_bench.constraints import Constraint, ShapeConstraint, Slope
from mt_bench.constraints.checks import population_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.registry import find_method, suite
from mt_bench.workflows.fit.choosing import Chosen

HELD_OUT = Sample(scored=100_000, probed=1_000)  # so that checking stays cheap beside training
_FEWEST_COMPARED = 20  # held-out rows, under which a bootstrap says little


@dataclass(frozen=True)
class Entrant:
    name: str
    judged: Judged
    audit: pd.DataFrame

    @classmethod
    def of(cls, name: str, model: Any, evaluator: FoldEvaluator, *, decide: bool = False) -> "Entrant":
        judged = Judged.of(model, evaluator.scored("test", HELD_OUT))
        audit = evaluator.audited(model, "test", HELD_OUT, decide=decide)
        return cls(name, judged, audit)

    @property
    def figures(self) -> dict[str, float]:
        scores = {f"test_{name}": value for name, value in self.judged.scores.items()}
        return scores | ({} if self.audit.empty else summarise(self.audit.drop(columns="verdict", errors="ignore")))

    def loss_over(self, other: "Entrant") -> Estimate:
        ours, theirs = self.judged.losses, other.judged.losses
        if len(ours) < _FEWEST_COMPARED or not 0 < theirs.sum() < np.inf:
            return Estimate(np.nan)
        return self.judged.resampled.ratio(ours, theirs)


@dataclass(frozen=True)
class Field:
    """`unbound` is the same method without the population constraints, which the `yardstick` does not get either."""

    own: Entrant
    unbound: Entrant | None
    yardstick: Entrant | None
    baseline: Entrant

    def __iter__(self) -> Iterator[Entrant]:
        return filter(None, (self.own, self.unbound, self.yardstick, self.baseline))


def trained(
    table: UserTable, constraints: Sequence[Constraint], method: str, seed: int, evaluator: FoldEvaluator
) -> Any:
    model = build_estimator(dataclasses.replace(table.task, constraints=tuple(constraints)), method, {}, seed)
    train(model, evaluator, Unrecorded())
    return model


def line_up(
    table: UserTable, chosen: Chosen, choose: Callable[[UserTable], Chosen], seed: int, evaluator: FoldEvaluator
) -> Field:
    """`choose` gives the chosen method for a table with other constraints."""
    (baseline,) = suite("baseline")
    (yardstick,) = suite("yardstick")
    label = chosen.choice.label
    own = Entrant.of(label, chosen.estimator, evaluator, decide=True)
    populations = population_constraints(table.constraints)
    others = tuple(constraint for constraint in table.constraints if constraint not in populations)
    kinds = dict.fromkeys(type(constraint).__name__ for constraint in populations)
    without = f" without {listed(kinds)}" if populations else ""

    unbound = None
    host = None if populations else chosen.estimator  # of the blend that may hold the yardstick
    if populations and find_method(chosen.choice.source).constrained:
        with suppress(InputError):  # a setting may need the constraint
            host = choose(dataclasses.replace(table, constraints=others)).estimator
            train(host, evaluator, Unrecorded())
            unbound = Entrant.of(label + without, host, evaluator)
    measure = None
    if chosen.choice.name != yardstick:
        with suppress(UnsupportedError):
            model = _finished_member(host, yardstick, others) or trained(table, others, yardstick, seed, evaluator)
            measure = Entrant.of(yardstick + without, model, evaluator)
    try:
        free = trained(table, (), baseline, seed, evaluator)
    except UnsupportedError:
        baseline = yardstick
        free = trained(table, (), yardstick, seed, evaluator)
    return Field(own, unbound, measure, Entrant.of(f"unconstrained {baseline}", free, evaluator))


def _finished_member(estimator: Any, name: str, constraints: Sequence[Constraint]) -> Any:
    """A blend has trained LightGBM already, on the same rows. But it finishes some models only as a whole."""
    is_plain = all(isinstance(each, ShapeConstraint) and not isinstance(each, Slope) for each in constraints)
    records = getattr(estimator, "member_records_", ()) if is_plain else ()
    is_whole = any(record["member"] == name and not record["cut_short"] for record in records)
    if not is_whole or estimator.objective_.name:
        return None
    member = copy.copy(estimator.estimators_[name])
    if getattr(estimator, "threshold", None) is not None:
        member.threshold = estimator.threshold  # so that the two accuracies can be compared
    return member
