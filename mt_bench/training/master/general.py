"""Any master problem, through CVXPY, as sparse matrices."""

import importlib
import time
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, SolverError
from mt_bench.training.master import gurobi
from mt_bench.training.master.isolation import call_within
from mt_bench.training.master.limits import Deadline, is_worth_keeping
from mt_bench.training.master.problem import (
    CLIP,
    HARD_LOSSES,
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
_ISOLATED_VARIABLES, _GRACE = 5000, 2.0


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
    feasible: FeasibleSet,
    loss: Loss,
    terms: list[Term],
    budget: tuple[Term, float] | None,
    solver: str,
    seconds: float | Deadline,
) -> Solution | None:
    """Minimise the sum of `terms`, with the term in `budget` held to its limit. Return None if infeasible."""
    hard, deadline = loss in HARD_LOSSES, Deadline.of(seconds)
    if solver == "auto":
        solver = "highs" if hard else "clarabel"
    if hard and solver == "highs" and terms[0].reference.size >= _ISOLATED_VARIABLES:
        left, task = deadline.left(solver), (feasible, loss, terms, budget, solver)
        try:
            found: Solution | None = call_within(left + _GRACE, _solve_by, time.time() + left, deadline.seconds, task)
        except TimeoutError:
            raise deadline.missed(solver) from None
        return found
    with deadline.paused():
        importlib.import_module("cvxpy")  # slow, and the exact routines never need it
    return _solve(feasible, loss, terms, budget, solver, deadline)


def _solve_by(end: float, limit: float, task: tuple[FeasibleSet, Loss, list[Term], Any, str]) -> Solution | None:
    """`_solve` in another process, with which only the calendar's clock is shared."""
    return _solve(*task, Deadline(limit, used=limit - (end - time.time())))


def _solve(
    feasible: FeasibleSet,
    loss: Loss,
    terms: list[Term],
    budget: tuple[Term, float] | None,
    solver: str,
    deadline: Deadline,
) -> Solution | None:
    import cvxpy as cp

    hard = loss in HARD_LOSSES
    z = cp.Variable(terms[0].reference.shape, boolean=hard)
    constraints = _constraints(z, feasible, loss)
    # Solvers' tolerances are absolute, so the weights are brought to about 1 a row.
    scale = z.shape[0] / sum(float(term.weights.sum()) for term in terms)
    if budget is not None:
        constraints.append(_expression(z, loss, [budget[0].scaled(z.shape[0])]) <= budget[1] * z.shape[0])
    scaled = [term.scaled(scale) for term in terms]
    problem = cp.Problem(cp.Minimize(_expression(z, loss, [blend(scaled)] if loss == "mse" else scaled)), constraints)
    gap = _run(problem, solver, deadline)
    if problem.status == "infeasible" or (problem.status.startswith("infeasible") and not deadline.has_passed):
        return None
    # An integer search that ran out of time may hold good targets; a continuous method's are arbitrary.
    gave_up = z.value is None or (problem.status == "user_limit" and not hard)
    if gave_up or (problem.status != "optimal" and any(np.max(c.violation()) > 1e-3 for c in constraints)):
        if deadline.has_passed:
            raise deadline.missed(solver)
        raise SolverError(
            f"{solver} ended with status {problem.status!r} and no usable targets (time_limit is "
            f"{deadline.seconds:g} s). Raise time_limit, lower n_copies or choose another solver."
        )
    targets = np.round(z.value) if hard else z.value
    if problem.status == "user_limit" and not is_worth_keeping(per_class(targets), summed_costs(loss, scaled), gap):
        raise deadline.missed(solver)
    return Solution(np.clip(targets, 0, 1) if feasible.n_classes else targets, solver, problem.status)


def _constraints(z: Any, feasible: FeasibleSet, loss: Loss) -> list[Any]:
    import cvxpy as cp

    limits = np.reshape(feasible.limits, (-1, 1))
    constraints = [feasible.inequalities @ z <= limits] if feasible.inequalities.shape[0] else []
    if feasible.n_classes > 2:
        constraints.append(cp.sum(z, axis=1) == 1)
    if feasible.n_classes and loss not in HARD_LOSSES:
        least = CLIP if loss.endswith("_cross_entropy") else 0.0
        constraints += [z >= least, z <= 1 - least] if feasible.n_classes == 2 else [z >= least]
    for totals in feasible.totals:
        n_real, n_groups = len(totals.groups), len(totals.sizes)
        members = sparse.csr_array((totals.masses, (totals.groups, np.arange(n_real))), (n_groups, z.shape[0]))
        # The sums get variables of their own, which keeps the contrast from filling the matrix.
        sums = cp.Variable((n_groups, z.shape[1]))
        constraints.append(sums == members @ z)
        by_class = cp.hstack([totals.sizes[:, None] - sums, sums]) if feasible.n_classes == 2 else sums
        gaps = (totals.contrast * n_real / totals.sizes) @ (by_class + totals.sizes[:, None] * totals.offset)
        constraints.append((cp.sum(cp.abs(gaps)) if totals.summed else gaps) <= totals.bound * n_real)
    return constraints


def _expression(z: Any, loss: Loss, terms: list[Term]) -> Any:
    import cvxpy as cp

    if loss in ("mse", "mae"):
        parts = []
        for term in terms:
            rows = np.flatnonzero(term.weights)
            weights, errors = (
                term.weights[rows, None],
                (z if len(rows) == z.shape[0] else z[rows]) - term.reference[rows],
            )
            squared = loss == "mse"
            parts.append(
                cp.sum_squares(cp.multiply(np.sqrt(weights), errors))
                if squared
                else cp.sum(cp.multiply(weights, cp.abs(errors)))
            )
        return sum(parts)
    classes = cp.hstack([1 - z, z]) if z.shape[1] == 1 else z
    linear = cp.sum(cp.multiply(summed_costs(loss, terms), classes))
    if loss in HARD_LOSSES:
        return linear
    pulls: Array = np.sum([term.weights[:, None] * per_class(term.reference) for term in terms], axis=0)
    return linear - cp.sum(cp.multiply(pulls, cp.log(classes)))


def _run(problem: Any, solver: str, deadline: Deadline) -> float:
    """Solve `problem`. Return how far above the optimum an unfinished integer search may have ended."""
    import cvxpy as cp

    try:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # CVXPY multiplies infinite bounds by 0
            warnings.filterwarnings("ignore", message="Solution may be inaccurate")  # the status says so
            return gurobi.run(problem, deadline) if solver == "gurobi" else _run_open(problem, solver, deadline)
    except cp.error.SolverError as error:
        if deadline.has_passed:
            raise deadline.missed(solver) from error
        raise SolverError(f"{solver} failed on the master problem ({error}). Choose another solver.") from error


def _run_open(problem: Any, solver: str, deadline: Deadline) -> float:
    options = dict(_OPTIONS[solver])
    if solver == "osqp" and problem.objective.expr.is_pwl():
        # On a linear programme its adaptive step cycles, and the last digits take millions of iterations.
        options |= {"adaptive_rho": False, "rho": 1.0, "eps_abs": 1e-5, "eps_rel": 1e-5}
    # Compiled first, so that the solver gets only the time that is left after that.
    data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=options)
    options["time_limit"] = deadline.left(solver)
    problem.unpack_results(chain.solve_via_data(problem, data, solver_opts=options), chain, inverse)
    if problem.status != "user_limit" or not problem.is_mixed_integer():
        return 0.0
    info = problem.solver_stats.extra_stats
    if info.primal_solution_status != _HIGHS_FEASIBLE:  # it has nothing, and hands back zeros
        raise deadline.missed(solver)
    return float(info.objective_function_value - info.mip_dual_bound)
