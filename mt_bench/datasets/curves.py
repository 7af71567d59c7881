"""The fairness suite. A *curve* is one constraint on one table, and it has a task for each of its bounds."""

from collections.abc import Callable
from dataclasses import replace

from mt_bench.constraints import EqualizedOdds, FairnessConstraint
from mt_bench.datasets.task import Task

_RATIOS = (0.05, 0.2, 0.5)
_GAPS = (0.005, 0.02, 0.05)
# The tightest comes first.
BOUNDS = {
    "adult-didi": _RATIOS,
    "adult-opportunity": _GAPS,
    "adult-odds": _GAPS,
    "adult-gedi": _RATIOS,
    "simucredit-didi": _RATIOS,
    "simucredit-opportunity": _GAPS,
    "crime-gedi": _RATIOS,
    "crime-gedi3": _RATIOS,
    "compas-odds": _GAPS,
    "default-opportunity": _GAPS,
    "default-gedi": _RATIOS,
}
CURVES = {curve: tuple(f"{curve}-{bound:g}" for bound in bounds) for curve, bounds in BOUNDS.items()}
# No default may be chosen on these.
CONFIRMATION_CURVES = ("compas-odds", "default-opportunity", "default-gedi")


def curve_tasks(
    table: Task, curve: str, fairness: str, constraint_at: Callable[[float], FairnessConstraint]
) -> list[Task]:
    """`table` with one more constraint, at each bound of the curve. `fairness` says in words what that asks."""
    tasks: list[Task] = []
    for name, bound in zip(CURVES[curve], BOUNDS[curve], strict=True):
        constraint = constraint_at(bound)
        task = replace(
            table,
            name=name,
            description=f"{table.description}: {fairness}",
            constraints=(*table.constraints, constraint),
            # A random classifier has an expected error rate, but no log loss.
            metric="accuracy" if table.problem == "classification" else table.metric,
            suite="fairness",
            omitted_methods=_ignoring_the_bound(constraint) if tasks else (),
        )
        tasks.append(task)
    return tasks


def _ignoring_the_bound(constraint: FairnessConstraint) -> tuple[str, ...]:
    """The methods that would fit the same model at every bound, and so run at the first alone."""
    return ("boosting", "threshold-optimizer") if isinstance(constraint, EqualizedOdds) else ("boosting",)
