"""Any master problem, through CVXPY, as sparse matrices."""

import logging
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from mt_bench.arrays import Array
from mt_bench.errors import InputError, SolverError
from mt_bench.master.problem import CLIP, HARD_LOSSES, FeasibleSet, Loss, Solution, Term, blend, per_class, summed_costs

SOLVERS = ("auto", "gurobi", "highs", "clarabel", "osqp")
_GUROBI_SIZE_LIMIT = 10010


def require_capable(solver: str, loss: Loss) -> None:
    """Refuse a forced solver that cannot express the loss."""
    if loss in HARD_LOSSES and solver in ("clarabel", "osqp"):
        raise InputError(
            f"The {loss} loss needs whole-number targets, which {solver} lacks. Use auto, highs or gurobi."
        )
    if loss.endswith("_cross_entropy") and solver not in ("auto", "clarabel"):
        raise InputError(f"The {loss} loss needs exponential cones, which {solver} lacks. Use auto or clarabel.")


def solve(
    feasible: FeasibleSet, loss: Loss, terms: list[Term], budget: tuple[Term, float] | None, solver: str, seconds: float
) -> Solution | None:
    """Minimise the sum of `terms`, with the term in `budget` held to its limit. Return None if infeasible."""
    import cvxpy as cp  # slow to import, and the exact routines never need it

    hard = loss in HARD_LOSSES
    if solver == "auto":
        solver = "highs" if hard else "clarabel"
    z = cp.Variable(terms[0].reference.shape, boolean=hard)
    constraints = _constraints(z, feasible, loss)
    # Solvers' tolerances are absolute, so the weights are brought to about 1 a row.
    scale = z.shape[0] / sum(float(term.weights.sum()) for term in terms)
    if budget is not None:
        constraints.append(_expression(z, loss, [budget[0].scaled(z.shape[0])]) <= budget[1] * z.shape[0])
    scaled = [term.scaled(scale) for term in terms]
    problem = cp.Problem(cp.Minimize(_expression(z, loss, [blend(scaled)] if loss == "mse" else scaled)), constraints)
    _run(problem, solver, seconds)
    if problem.status.startswith("infeasible"):
        return None
    # An integer search that ran out of time may hold good targets; a continuous method's are arbitrary.
    gave_up = z.value is None or (problem.status == "user_limit" and not hard)
    if gave_up or (problem.status != "optimal" and any(np.max(c.violation()) > 1e-3 for c in constraints)):
        raise SolverError(
            f"{solver} ended with status {problem.status!r} and no usable targets (time_limit is {seconds:g} s). "
            "Raise time_limit, lower n_copies or choose another solver."
        )
    targets = np.round(z.value) if hard else z.value
    return Solution(np.clip(targets, 0, 1) if feasible.n_classes else targets, solver, problem.status)


def _constraints(z: Any, feasible: FeasibleSet, loss: Loss) -> list[Any]:
    import cvxpy as cp

    constraints = [feasible.inequalities @ z <= 0] if feasible.inequalities.shape[0] else []
    if feasible.n_classes > 2:
        constraints.append(cp.sum(z, axis=1) == 1)
    if feasible.n_classes and loss not in HARD_LOSSES:
        least = CLIP if loss.endswith("_cross_entropy") else 0.0
        constraints += [z >= least, z <= 1 - least] if feasible.n_classes == 2 else [z >= least]
    for totals in feasible.totals:
        n_real, n_groups = len(totals.groups), len(totals.sizes)
        members = sparse.csr_array((np.ones(n_real), (totals.groups, np.arange(n_real))), (n_groups, z.shape[0]))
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


def _run(problem: Any, solver: str, seconds: float) -> None:
    import cvxpy as cp

    options: dict[str, dict[str, Any]] = {
        "clarabel": {"time_limit": seconds, "max_threads": 1, "accept_unknown": True},
        "osqp": {"time_limit": seconds, "eps_abs": 1e-7, "eps_rel": 1e-7, "max_iter": 200_000},
        "highs": {"time_limit": float(seconds), "mip_rel_gap": 1e-6},
        "gurobi": {"TimeLimit": seconds, "Threads": 1, "MIPGap": 1e-6, "reoptimize": True},
    }
    if solver == "osqp" and problem.objective.expr.is_pwl():
        # On a linear programme its adaptive step cycles, and the last digits take millions of iterations.
        options[solver] |= {"adaptive_rho": False, "rho": 1.0, "eps_abs": 1e-5, "eps_rel": 1e-5}
    try:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # CVXPY multiplies infinite bounds by 0
            warnings.filterwarnings("ignore", message="Solution may be inaccurate")  # the status says so
            if solver == "gurobi":
                _run_gurobi(problem, options[solver])
            else:
                problem.solve(solver=solver.upper(), **options[solver])
    except cp.error.SolverError as error:
        raise SolverError(f"{solver} failed on the master problem ({error}). Choose another solver.") from error


def _run_gurobi(problem: Any, options: dict[str, Any]) -> None:
    import gurobipy

    logging.getLogger("gurobipy").setLevel(logging.WARNING)
    try:
        with gurobipy.Env(params={"OutputFlag": 0}) as environment:
            data, chain, inverse = problem.get_problem_data("GUROBI")
            answer = chain.solve_via_data(problem, data, solver_opts={"env": environment, **options})
            if answer["model"].Status == gurobipy.GRB.LOADED:
                answer["model"].optimize()  # CVXPY swallows the error that says why it did not run
            problem.unpack_results(answer, chain, inverse)
    except gurobipy.GurobiError as error:
        if getattr(error, "errno", None) == _GUROBI_SIZE_LIMIT:
            raise InputError(
                f"This master problem has {problem.size_metrics.num_scalar_variables:,} variables or more, and "
                "Gurobi's free licence stops at 200 for a quadratic problem and 2,000 for a linear one. "
                "Use solver='auto', or install a full Gurobi licence."
            ) from None
        raise
