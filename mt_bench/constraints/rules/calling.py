"""Calling a rule's function, and refusing what the master step cannot use."""

import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mt_bench.constraints.rule import Rule
from mt_bench.errors import InputError

_EXAMPLE = "such as [p <= 100]"
_MANY_CONSTRAINTS = 1000  # CVXPY takes about a millisecond for each, in every master step


def checked_constraints(rule: Rule, p: Any, table: Any) -> list[Any]:
    """The convex comparisons that `rule` makes of the CVXPY variable `p`."""
    constraints = _as_list(rule, _call(rule, p, table))
    if len(constraints) > _MANY_CONSTRAINTS:
        message = f"{rule} returns {len(constraints):,} constraints, which is slow. Compare whole vectors, {_EXAMPLE}."
        warnings.warn(message, stacklevel=1)
    for number, constraint in enumerate(constraints, start=1):
        subject = f"Constraint {number} of {rule}" if len(constraints) > 1 else str(rule)
        _require_comparison(subject, constraint)
        _require_numbers(subject, constraint)
        _require_one_bound_a_row(subject, constraint, p.size)
        _require_convex(subject, constraint)
    if not any(variable is p for constraint in constraints for variable in constraint.variables()):
        raise InputError(f"{rule} does not involve p, so no model can change it. Constrain p, {_EXAMPLE}.")
    return constraints


def _call(rule: Rule, p: Any, table: Any) -> Any:
    if rule.function is None:
        raise InputError(
            f"{rule} has no code, since a model file holds only a rule's name. Declare it again, as in "
            f"model.set_params(constraints=[Rule({rule.name!r}, function)])."
        )
    try:
        return rule.function(p, table)
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        fix = "Mend its function(p, X). A column that stands to the left of p needs .to_numpy()."
        if isinstance(error, KeyError):
            fix = "If that is a column, add it to X, or pass it as protected."
        raise InputError(f"{rule} failed{_place(error)} on {p.size:,} rows ({cause}). {fix}") from error


def _place(error: Exception) -> str:
    """The line of the rule's own function. The first frame is `_call`."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    return f" at line {frames[0].lineno} of {Path(frames[0].filename).name}" if frames else ""


def _as_list(rule: Rule, returned: Any) -> list[Any]:
    import cvxpy as cp

    items = list(returned) if isinstance(returned, list | tuple) else [returned]
    for item in items:
        if isinstance(item, cp.Constraint):
            continue
        if isinstance(item, pd.Series) and item.dtype == object:
            raise InputError(f"{rule} has a pandas column to the left of p. Call the column's .to_numpy() first.")
        if isinstance(item, bool) or getattr(item, "dtype", None) == np.dtype(bool):
            raise InputError(
                f"{rule} returned True or False, from a comparison that does not involve p. Constrain p, {_EXAMPLE}."
            )
        found = "None" if item is None else f"an object of type {type(item).__name__}"
        raise InputError(f"{rule} returned {found}. It must return a flat list of CVXPY constraints, {_EXAMPLE}.")
    return items


def _require_comparison(subject: str, constraint: Any) -> None:
    from cvxpy.constraints import Equality, Inequality

    if not isinstance(constraint, Equality | Inequality):
        raise InputError(
            f"{subject} is of the kind {type(constraint).__name__}, whose violation has no units. "
            "Write it with <=, >= or ==, such as cp.norm(p) <= 100."
        )


def _require_numbers(subject: str, constraint: Any) -> None:
    for leaf in [*constraint.constants(), *constraint.parameters()]:
        if leaf.value is None:
            raise InputError(f"{subject} has a CVXPY parameter with no value. Give it one.")
        values = leaf.value.data if sparse.issparse(leaf.value) else leaf.value
        if np.isnan(values).any():
            raise InputError(
                f"{subject} holds a missing value (NaN), perhaps from a gap in a column. "
                "Fill the gaps, or leave their rows out of the rule."
            )


def _require_one_bound_a_row(subject: str, constraint: Any, n_rows: int) -> None:
    """A column of shape (n, 1) broadcasts against p, so that every row would get every other row's bound."""
    has_column = any(constant.shape == (n_rows, 1) for constant in constraint.constants())
    if n_rows > 1 and has_column and constraint.shape == (n_rows, n_rows):
        raise InputError(
            f"{subject} compares every row with every other, because it holds an array of shape ({n_rows}, 1). "
            'Use one of shape (n_rows,), such as X["value"].to_numpy().'
        )


def _require_convex(subject: str, constraint: Any) -> None:
    if any(variable.attributes["boolean"] or variable.attributes["integer"] for variable in constraint.variables()):
        raise InputError(f"{subject} is not convex, as it has a variable of whole numbers. Use a continuous one.")
    if not constraint.is_dcp():
        raise InputError(
            f"{subject} is not convex by the rules of CVXPY (DCP). "
            "Write it as convex <= concave, or as linear == linear."
        )
