"""Running Gurobi, and saying what is wrong when its licence stands in the way."""

import logging
from typing import Any

from mt_bench.errors import InputError, SolverError
from mt_bench.master.limits import Deadline

_NO_LICENCE, _SIZE_LIMIT = 10009, 10010


def require_licence() -> None:
    _environment().dispose()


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
