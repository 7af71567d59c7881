"""Running Gurobi, and saying what is wrong when its licence stands in the way."""

import functools
import logging
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, SolverError
from mt_bench.training.master.limits import Deadline

# Gurobi's error numbers.
_NO_LICENCE = 10009
_SIZE_LIMIT = 10010


def require_licence() -> None:
    _environment().dispose()


@functools.cache
def is_fully_licensed() -> bool:
    """Whether it takes a problem that is too large for the free licence."""
    import gurobipy

    try:
        with _environment() as environment, gurobipy.Model(env=environment) as model:
            model.addVars(2001)
            model.optimize()
    except (InputError, gurobipy.GurobiError):
        return False
    return True


def lowest_binary(
    costs: Array, matrix: Any, least: Array, most: Array, is_whole: Array, seconds: float, gap: float
) -> tuple[Array | None, float]:
    """The best variables from 0 to 1 with `least <= matrix @ x <= most`, and a bound under their cost."""
    import gurobipy

    with _environment() as environment, gurobipy.Model(env=environment) as model:
        x = model.addMVar(len(costs), ub=1, obj=costs, vtype=np.where(is_whole, "B", "C"))
        for limits, sense in ((least, ">"), (most, "<")):
            is_limited = np.isfinite(limits)
            model.addMConstr(matrix[is_limited], x, sense, limits[is_limited])
        model.Params.TimeLimit = seconds
        model.Params.MIPGap = gap
        model.Params.Threads = 1
        model.optimize()
        if model.Status == gurobipy.GRB.INTERRUPTED:
            raise KeyboardInterrupt  # Gurobi takes Ctrl-C for itself
        if not model.SolCount:
            return None, -np.inf
        return x.X, float(model.ObjBound)


def run(problem: Any, deadline: Deadline) -> float:
    """Solve a CVXPY problem. Return how far above the optimum an unfinished integer search may have ended."""
    import cvxpy as cp
    import gurobipy

    try:
        with _environment() as environment:
            return _run_in(environment, problem, deadline)
    except (gurobipy.GurobiError, cp.error.SolverError) as raised:
        error = raised.__cause__ if isinstance(raised.__cause__, gurobipy.GurobiError) else raised  # CVXPY may wrap it
        number = error.errno if isinstance(error, gurobipy.GurobiError) else None
        if number == _SIZE_LIMIT:
            raise InputError(
                f"This master problem has {problem.size_metrics.num_scalar_variables:,} variables or more, and "
                "Gurobi's free licence stops at 200 for a quadratic problem and 2,000 for a linear one. "
                "Use solver='auto', or install a full Gurobi licence."
            ) from None
        if number == _NO_LICENCE:
            raise _unlicensed(error) from None
        raise SolverError(f"gurobi failed on the master problem ({error}). Choose another solver.") from error


def _run_in(environment: Any, problem: Any, deadline: Deadline) -> float:
    from gurobipy import GRB

    # Compiled first, so that the solver gets only the time that is left after that.
    data, chain, inverse = problem.get_problem_data("GUROBI")
    options = {"TimeLimit": deadline.left("gurobi"), "Threads": 1, "MIPGap": 1e-6, "reoptimize": True}
    answer = chain.solve_via_data(problem, data, solver_opts={"env": environment, **options})
    model = answer["model"]
    if model.Status == GRB.LOADED:
        model.optimize()  # some versions of CVXPY swallow the error that says why it did not run
    if model.Status == GRB.INTERRUPTED:
        raise KeyboardInterrupt  # Gurobi takes Ctrl-C for itself
    if model.Status == GRB.TIME_LIMIT and not (model.IsMIP and model.SolCount):
        raise deadline.missed("gurobi")  # CVXPY would call this infeasible
    problem.unpack_results(answer, chain, inverse)
    if problem.status == "user_limit" and model.IsMIP:
        return float(model.ObjVal - model.ObjBound)
    return 0.0


def _environment() -> Any:
    import gurobipy

    logging.getLogger("gurobipy").setLevel(logging.WARNING)
    try:
        return gurobipy.Env(params={"OutputFlag": 0})
    except gurobipy.GurobiError as error:
        raise _unlicensed(error) from None


def _unlicensed(error: Exception) -> InputError:
    return InputError(
        f"Gurobi has no valid licence ({' '.join(str(error).split())}). Use solver='auto', which needs none, or renew "
        "the licence and name its file in GRB_LICENSE_FILE. The free one is renewed by upgrading gurobipy."
    )
