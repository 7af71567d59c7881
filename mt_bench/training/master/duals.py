"""The least-squares master step under population constraints, solved through their few multipliers.

Given a multiplier for each gap, the targets follow at once. So the search is over a handful of numbers, however many
rows there are.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Totals
from mt_bench.training.master.problem import FeasibleSet, Solution, Term
from mt_bench.training.master.stars import Stars

_MOST_GAPS = 64  # beyond which a general solver is as fast
_TOLERANCE = 1e-7  # of a gap, where the longest line has length 1


@dataclass(frozen=True)
class _Gaps:
    """All gaps of one constraint, as `lines @ z + at_zero` for the real rows' z. The longest line has length 1."""

    lines: Array
    at_zero: Array
    bound: float
    summed: bool

    @classmethod
    def of(cls, totals: Totals, shares: Array, has_two_classes: bool) -> "_Gaps":
        """`shares` are the rows' weights in the loss."""
        n_real_rows = len(totals.groups)
        lines = (totals.contrast / totals.sizes)[:, totals.groups] * totals.masses
        outputs_at_zero = np.zeros((n_real_rows, 1))
        if has_two_classes:
            lines = np.concatenate([-lines, lines])
            outputs_at_zero = np.column_stack([1 - outputs_at_zero, outputs_at_zero])
        at_zero = totals.gaps(outputs_at_zero).ravel(order="F")
        length = float(np.sqrt((lines**2 @ (1 / shares[:n_real_rows])).max())) or 1.0
        return cls(lines / length, at_zero / length, totals.bound / length, totals.summed)

    def excess(self, targets: Array) -> float:
        gaps = self.lines @ targets[: self.lines.shape[1]] + self.at_zero
        return float(np.abs(gaps).sum() if self.summed else gaps.max()) - self.bound


def project_by_multipliers(goal: Term, feasible: FeasibleSet, stars: Stars | None) -> Solution | None:
    """The nearest targets to `goal`. None if the problem is of another kind, or if the search found none.

    `stars` are those of the inequalities, if they form any.
    """
    n_gaps = sum(len(totals.contrast) for totals in feasible.totals) * max(feasible.n_classes, 1)
    has_other_constraints = feasible.rules or (feasible.inequalities.shape[0] and stars is None)
    if has_other_constraints or feasible.n_classes > 2 or not 0 < n_gaps <= _MOST_GAPS:
        return None
    has_two_classes = feasible.n_classes == 2
    shares = goal.weights / goal.weights.sum()

    def project(values: Array) -> Array:
        """On all but the population constraints. Clipping keeps an order, and leaves the nearest that has it."""
        ordered = values if stars is None else stars.project(values, shares)
        return np.clip(ordered, 0, 1) if has_two_classes else ordered

    constraints = [_Gaps.of(totals, shares, has_two_classes) for totals in feasible.totals]
    targets = _maximise_dual(goal.reference[:, 0], shares, project, constraints)
    if targets is None or max(gaps.excess(targets) for gaps in constraints) > _TOLERANCE:
        return None
    return Solution(targets[:, None], "multipliers")


def _maximise_dual(
    goal: Array, shares: Array, project: Callable[[Array], Array], constraints: list[_Gaps]
) -> Array | None:
    """The variables are a multiplier for each gap, and then one for each constraint's bound."""
    lines = np.concatenate([gaps.lines for gaps in constraints])
    at_zero = np.concatenate([gaps.at_zero for gaps in constraints])
    bounds = np.array([gaps.bound for gaps in constraints])
    n_gaps, n_real_rows = lines.shape

    def targets_at(variables: Array) -> Array:
        shifted = goal.copy()
        shifted[:n_real_rows] -= variables[:n_gaps] @ lines / shares[:n_real_rows]
        return project(shifted)

    def cost_and_gradient(variables: Array) -> tuple[float, Array]:
        targets = targets_at(variables)
        gaps = lines @ targets[:n_real_rows] + at_zero
        gradient = np.concatenate([-gaps, bounds])
        loss = shares @ (targets - goal) ** 2 / 2
        return float(variables @ gradient - loss), gradient

    inequalities, equalities = _ties_to_bounds(constraints)
    ties = [{"type": "ineq", "fun": lambda variables: inequalities @ variables, "jac": lambda _: inequalities}]
    if len(equalities):
        ties.append({"type": "eq", "fun": lambda variables: equalities @ variables, "jac": lambda _: equalities})
    start = np.zeros(n_gaps + len(constraints))
    options = {"ftol": 1e-16, "maxiter": 200}
    result = minimize(cost_and_gradient, start, jac=True, method="SLSQP", constraints=ties, options=options)

    # Feasible targets are the nearest ones if no multiplier acts on a bound that has slack.
    _, gradient = cost_and_gradient(result.x)
    is_optimal = abs(result.x @ gradient) <= _TOLERANCE * max(np.abs(result.x).sum(), _TOLERANCE)
    return targets_at(result.x) if is_optimal else None


def _ties_to_bounds(constraints: list[_Gaps]) -> tuple[Array, Array]:
    """Lines r that need `r @ variables >= 0`, and lines that need `r @ variables == 0`.

    Where the gaps' sizes are summed, no gap's multiplier is larger than the bound's. Otherwise they add up to it.
    """
    n_gaps = sum(len(gaps.lines) for gaps in constraints)
    variables = np.eye(n_gaps + len(constraints))
    inequalities = []
    equalities = []
    first = 0
    for gaps, of_bound in zip(constraints, variables[n_gaps:], strict=True):
        of_gaps = variables[first : first + len(gaps.lines)]
        first += len(gaps.lines)
        if gaps.summed:
            inequalities += [of_bound - of_gaps, of_bound + of_gaps]
        else:
            inequalities.append(of_gaps)
            equalities.append(of_bound - of_gaps.sum(axis=0))
    return np.concatenate(inequalities), np.array(equalities)
