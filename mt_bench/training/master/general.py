"""Any master problem, through CVXPY, as sparse matrices."""

import functools
import importlib
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Totals
from mt_bench.errors import InputError, SolverError
from mt_bench.training.master import gurobi
from mt_bench.training.master.isolation import call_within
from mt_bench.training.master.limits import Deadline, is_worth_keeping
from mt_bench.training.master.problem import (
    CLIP,
    HARD_LOSSES,
    Budget,
    FeasibleSet,
    Loss,
    Solution,
    Term,
    blend,
    per_class,
    summed_costs,
)

SOLVERS = ("auto", "gurobi", "highs", "clarabel", "osqp")
_OPTIONS: dict[str, dict[str, Any]] = {
    "clarabel": {"max_threads": 1, "accept_unknown": True},
    "osqp": {"eps_abs": 1e-7, "eps_rel": 1e-7, "max_iter": 200_000},
    "highs": {"mip_rel_gap": 1e-6},
}
_HIGHS_FEASIBLE = 2
# HiGHS sets up an integer search without looking at the clock, for many seconds on tens of thousands of variables.
# From this size on it runs in a process of its own, which is stopped this many seconds after the limit.
_ISOLATED_VARIABLES = 5000
_GRACE_SECONDS = 2.0


def require_capable(solver: str, loss: Loss) -> None:
    """Refuse a forced solver that cannot express the loss, or that has no valid licence."""
    if loss in HARD_LOSSES and solver in ("clarabel", "osqp"):
        raise InputError(
            f"The {loss} loss needs whole-number targets, which {solver} lacks. Use auto, highs or gurobi."
        )
    if loss.endswith("_cross_entropy") and solver not in ("auto", "clarabel"):
        raise InputError(f"The {loss} loss needs exponential cones, which {solver} lacks. Use auto or clarabel.")
    if solver == "gurobi":
        gurobi.require_licence()


def solve(
    feasible: FeasibleSet, loss: Loss, terms: list[Term], budget: Budget | None, solver: str, deadline: Deadline
) -> Solution | None:
    """Minimise the sum of `terms`, with the term in `budget` held to its limit. Return None if infeasible."""
    is_integral = loss in HARD_LOSSES
    if solver == "auto":
        solver = "highs" if is_integral else "clarabel"
    solve_by = functools.partial(_solve, feasible, loss, terms, budget, solver)
    if is_integral and solver == "highs" and terms[0].reference.size >= _ISOLATED_VARIABLES:
        seconds_left = deadline.left(solver)
        end_time = time.time() + seconds_left
        try:
            solution: Solution | None = call_within(
                seconds_left + _GRACE_SECONDS, _solve_in_other_process, solve_by, end_time, deadline.seconds
            )
        except TimeoutError:
            raise deadline.missed(solver) from None
        return solution
    with deadline.paused():
        importlib.import_module("cvxpy")  # slow, and the exact routines never need it
    return solve_by(deadline)


def _solve_in_other_process(
    solve_by: Callable[[Deadline], Solution | None], end_time: float, time_limit: float
) -> Solution | None:
    """Processes share only the calendar's clock, so the deadline is made again from that."""
    seconds_left = end_time - time.time()
    return solve_by(Deadline(time_limit, used=time_limit - seconds_left))


def _solve(
    feasible: FeasibleSet, loss: Loss, terms: list[Term], budget: Budget | None, solver: str, deadline: Deadline
) -> Solution | None:
    import cvxpy as cp

    is_integral = loss in HARD_LOSSES
    z = cp.Variable(terms[0].reference.shape, boolean=is_integral)
    n_rows = z.shape[0]
    constraints = _constraints(z, feasible, loss)
    # Solvers' tolerances are absolute, so the weights are brought to about 1 a row.
    if budget is not None:
        limited_term, limit = budget
        constraints.append(_expression(z, loss, [limited_term.scaled(n_rows)]) <= limit * n_rows)
    scale = n_rows / sum(float(term.weights.sum()) for term in terms)
    terms = [term.scaled(scale) for term in terms]
    if loss == "mse":
        terms = [blend(terms)]
    problem = cp.Problem(cp.Minimize(_expression(z, loss, terms)), constraints)

    gap = _run(problem, solver, deadline)
    if problem.status == "infeasible" or (problem.status.startswith("infeasible") and not deadline.has_passed):
        return None
    if not _has_usable_targets(problem, z, is_integral):
        if deadline.has_passed:
            raise deadline.missed(solver)
        raise SolverError(
            f"{solver} ended with status {problem.status!r} and no usable targets (time_limit is "
            f"{deadline.seconds:g} s). Raise time_limit, lower n_copies or choose another solver."
        )
    targets = np.round(z.value) if is_integral else z.value
    if problem.status == "user_limit" and not is_worth_keeping(per_class(targets), summed_costs(loss, terms), gap):
        raise deadline.missed(solver)
    if feasible.n_classes:
        targets = np.clip(targets, 0, 1)
    return Solution(targets, solver, problem.status)


def _has_usable_targets(problem: Any, z: Any, is_integral: bool) -> bool:
    if z.value is None:
        return False
    if problem.status == "optimal":
        return True
    # An integer search that ran out of time may hold good targets; a continuous method's are arbitrary.
    if problem.status == "user_limit" and not is_integral:
        return False
    return not any(np.max(constraint.violation()) > 1e-3 for constraint in problem.constraints)


def _constraints(z: Any, feasible: FeasibleSet, loss: Loss) -> list[Any]:
    import cvxpy as cp

    constraints = []
    if feasible.inequalities.shape[0]:
        constraints.append(feasible.inequalities @ z <= np.reshape(feasible.limits, (-1, 1)))
    if feasible.n_classes > 2:
        constraints.append(cp.sum(z, axis=1) == 1)
    if feasible.n_classes and loss not in HARD_LOSSES:
        least = CLIP if loss.endswith("_cross_entropy") else 0.0
        constraints.append(z >= least)
        if feasible.n_classes == 2:
            constraints.append(z <= 1 - least)
    for totals in feasible.totals:
        constraints += _population_constraints(z, totals, feasible.n_classes)
    if feasible.rules:
        constraints += _rule_constraints(z, feasible)
    return constraints


def _rule_constraints(z: Any, feasible: FeasibleSet) -> list[Any]:
    real_targets = z[: feasible.rules[0].n_rows, 0]
    constraints = []
    for rule in feasible.rules:
        constraints += rule.constraints_on(feasible.rule_gain * real_targets + feasible.rule_offset)
    low, high = feasible.z_range
    if np.isfinite(low):
        constraints.append(real_targets >= low)
    if np.isfinite(high):
        constraints.append(real_targets <= high)
    return constraints


def _population_constraints(z: Any, totals: Totals, n_classes: int) -> list[Any]:
    import cvxpy as cp

    n_real_rows = len(totals.groups)
    n_groups = len(totals.sizes)
    membership = sparse.csr_array((totals.masses, (totals.groups, np.arange(n_real_rows))), (n_groups, z.shape[0]))
    # The sums get variables of their own, which keeps the contrast from filling the matrix.
    sums = cp.Variable((n_groups, z.shape[1]))
    sizes = totals.sizes[:, None]
    sums_by_class = cp.hstack([sizes - sums, sums]) if n_classes == 2 else sums
    gaps = (totals.contrast * n_real_rows / totals.sizes) @ (sums_by_class + sizes * totals.offset)
    limited = cp.sum(cp.abs(gaps)) if totals.summed else gaps
    return [sums == membership @ z, limited <= totals.bound * n_real_rows]


def _expression(z: Any, loss: Loss, terms: list[Term]) -> Any:
    """The sum of the terms."""
    import cvxpy as cp

    if loss in ("mse", "mae"):
        return sum(_regression_expression(z, loss, term) for term in terms)
    classes = cp.hstack([1 - z, z]) if z.shape[1] == 1 else z
    linear = cp.sum(cp.multiply(summed_costs(loss, terms), classes))
    if loss in HARD_LOSSES:
        return linear
    log_weights: Array = np.sum([term.weights[:, None] * per_class(term.reference) for term in terms], axis=0)
    return linear - cp.sum(cp.multiply(log_weights, cp.log(classes)))


def _regression_expression(z: Any, loss: Loss, term: Term) -> Any:
    import cvxpy as cp

    rows = np.flatnonzero(term.weights)
    weights = term.weights[rows, None]
    counted = z if len(rows) == z.shape[0] else z[rows]
    errors = counted - term.reference[rows]
    if loss == "mse":
        return cp.sum_squares(cp.multiply(np.sqrt(weights), errors))
    return cp.sum(cp.multiply(weights, cp.abs(errors)))


def _run(problem: Any, solver: str, deadline: Deadline) -> float:
    """Solve `problem`. Return how far above the optimum an unfinished integer search may have ended."""
    import cvxpy as cp

    try:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # CVXPY multiplies infinite bounds by 0
            warnings.filterwarnings("ignore", message="Solution may be inaccurate")  # the status says so
            if solver == "gurobi":
                return gurobi.run(problem, deadline)
            return _run_open_source(problem, solver, deadline)
    except cp.error.SolverError as error:
        if deadline.has_passed:
            raise deadline.missed(solver) from error
        raise SolverError(f"{solver} failed on the master problem ({error}). Choose another solver.") from error


def _run_open_source(problem: Any, solver: str, deadline: Deadline) -> float:
    options = dict(_OPTIONS[solver])
    if solver == "osqp" and problem.objective.expr.is_pwl():
        # On a linear programme its adaptive step cycles, and the last digits take millions of iterations.
        options |= {"adaptive_rho": False, "rho": 1.0, "eps_abs": 1e-5, "eps_rel": 1e-5}
    # Compiled first, so that the solver gets only the time that is left after that.
    data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=options)
    options["time_limit"] = deadline.left(solver)
    answer = chain.solve_via_data(problem, data, solver_opts=options)
    problem.unpack_results(answer, chain, inverse)
    if problem.status != "user_limit" or not problem.is_mixed_integer():
        return 0.0
    info = problem.solver_stats.extra_stats
    if info.primal_solution_status != _HIGHS_FEASIBLE:  # it has nothing, and hands back zeros
        raise deadline.missed(solver)
    return float(info.objective_function_value - info.mip_dual_bound)
