"""Running Gurobi, and saying what is wrong when its licence stands in the way."""

import functools
import logging
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, SolverError
from mt_bench.training.master.limits import Deadline

_NO_LICENCE, _SIZE_LIMIT = 10009, 10010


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
        for ends, sense in ((least, ">"), (most, "<")):
            model.addMConstr(matrix[np.isfinite(ends)], x, sense, ends[np.isfinite(ends)])
        model.Params.TimeLimit, model.Params.MIPGap, model.Params.Threads = seconds, gap, 1
        model.optimize()
        if model.Status == gurobipy.GRB.INTERRUPTED:
            raise KeyboardInterrupt
        return (x.X, float(model.ObjBound)) if model.SolCount else (None, -np.inf)


def run(problem: Any, deadline: Deadline) -> float:
    """Solve a CVXPY problem. Return how far above the optimum an unfinished integer search may have ended."""
    import cvxpy as cp
    import gurobipy

    try:
        with _environment() as environment:
            data, chain, inverse = problem.get_problem_data("GUROBI")
            options = {"TimeLimit": deadline.left("gurobi"), "Threads": 1, "MIPGap": 1e-6, "reoptimize": True}
            answer = chain.solve_via_data(problem, data, solver_opts={"env": environment, **options})
            model = answer["model"]
            if model.Status == gurobipy.GRB.LOADED:
                model.optimize()  # some versions of CVXPY swallow the error that says why it did not run
            if model.Status == gurobipy.GRB.INTERRUPTED:
                raise KeyboardInterrupt  # Gurobi takes Ctrl-C for itself
            if model.Status == gurobipy.GRB.TIME_LIMIT and not (model.IsMIP and model.SolCount):
                raise deadline.missed("gurobi")  # CVXPY would call this infeasible
            problem.unpack_results(answer, chain, inverse)
            if problem.status == "user_limit" and model.IsMIP:
                return float(model.ObjVal - model.ObjBound)
    except (gurobipy.GurobiError, cp.error.SolverError) as raised:
        error = raised.__cause__ if isinstance(raised.__cause__, gurobipy.GurobiError) else raised  # CVXPY may wrap it
        if getattr(error, "errno", None) == _SIZE_LIMIT:
            raise InputError(
                f"This master problem has {problem.size_metrics.num_scalar_variables:,} variables or more, and "
                "Gurobi's free licence stops at 200 for a quadratic problem and 2,000 for a linear one. "
                "Use solver='auto', or install a full Gurobi licence."
            ) from None
        if getattr(error, "errno", None) == _NO_LICENCE:
            raise _unlicensed(error) from None
        raise SolverError(f"gurobi failed on the master problem ({error}). Choose another solver.") from error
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
