"""How large a rule's expressions are, and the same expressions in numbers that a solver can handle.

A rule is written in the user's units, where a total may be 1e12, while a solver's tolerances are made for about 1.
"""

from typing import Any

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array


def size_of(expression: Any, spread: float) -> Array:
    """About how far each entry can move when each prediction moves by `spread`. It is exact for a weighted sum."""
    size = _dense(_size_of(expression, spread))
    return np.where(np.isfinite(size) & (size > 0), size, 1.0)


def _size_of(expression: Any, spread: float) -> Any:
    """Evaluate the expression with every sign dropped, so that no terms cancel."""
    from cvxpy.atoms.affine.add_expr import AddExpression

    if expression.is_constant():
        return abs(expression.value)
    if not expression.args:
        return np.full(expression.shape, spread)
    if isinstance(expression, AddExpression):  # a constant term does not move
        moving = [_dense(_size_of(term, spread)) for term in expression.args if not term.is_constant()]
        return sum(moving, np.zeros(expression.shape))
    with np.errstate(all="ignore"):
        return abs(expression.numeric([_size_of(argument, spread) for argument in expression.args]))


def value_of(expression: Any) -> Array:
    """At the values that its variables hold. It is NaN outside the domain of a function such as the logarithm."""
    with np.errstate(all="ignore"):
        return _dense(expression.value)


def _dense(values: Any) -> Array:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)


class Rewriter:
    """Rewrites expressions for a solver, with `replacements` in the place of the variables that have those ids.

    What it returns holds only together with the CVXPY constraints in `definitions`.
    """

    def __init__(self, replacements: dict[int, Any], spread: float) -> None:
        self.definitions: list[Any] = []
        self._replacements = replacements
        self._spread = spread

    def rewritten(self, expression: Any) -> Any:
        if expression.is_constant():
            return expression
        if not expression.args:
            return self._replacements.get(expression.id, expression)
        arguments = [self.rewritten(argument) for argument in expression.args]
        if _is_linear_sum(expression):
            return self._as_variable(expression.copy(arguments), size_of(expression, self._spread))

        # CVXPY gives a function such as a square a hidden variable for its value. That stays near 1 if f(x) is
        # written as sᵏ · f(x / s), where s is the size of x and k the degree of f.
        degree, n_scaled = _homogeneity(expression)
        moving = [argument for argument in expression.args[:n_scaled] if not argument.is_constant()]
        if not moving:
            return expression.copy(arguments)
        sizes = np.concatenate([size_of(argument, self._spread).ravel() for argument in moving])
        is_sum_of_squares = degree == 2 and expression.size == 1
        size = float(np.linalg.norm(sizes) if is_sum_of_squares else sizes.max())
        scaled = [argument / size for argument in arguments[:n_scaled]]
        return size**degree * expression.copy(scaled + arguments[n_scaled:])

    def _as_variable(self, sums: Any, sizes: Array) -> Any:
        """Without a variable for the mean, `p <= 2 * mean(p)` would have a coefficient for each pair of rows."""
        import cvxpy as cp

        if sums.is_constant():
            return sums
        variable = cp.Variable(sums.shape)
        self.definitions.append(variable == sums / sizes)
        return cp.multiply(sizes, variable)


def _is_linear_sum(expression: Any) -> bool:
    """Whether it adds many numbers up into fewer. A sum of known sign is left alone, as convexity may need that."""
    from cvxpy.atoms.affine.binary_operators import MulExpression
    from cvxpy.atoms.affine.sum import Sum

    if not isinstance(expression, Sum | MulExpression) or not expression.is_affine():
        return False
    n_added = max(argument.size for argument in expression.args if not argument.is_constant())
    return 0 < expression.size < n_added and not (expression.is_nonneg() or expression.is_nonpos())


def _homogeneity(atom: Any) -> tuple[float, int]:
    """The degree of a CVXPY function, and in how many of its first arguments. That is 0 where it has no degree."""
    import cvxpy as cp
    from cvxpy.atoms.elementwise.power import Power
    from cvxpy.atoms.pnorm import Pnorm
    from cvxpy.atoms.quad_form import QuadForm

    if isinstance(atom, Power):
        return float(atom.p_used), 1
    if isinstance(atom, cp.quad_over_lin | QuadForm):
        return 2.0, 1
    if isinstance(atom, cp.maximum | cp.minimum):
        return 1.0, len(atom.args)
    if isinstance(atom, cp.abs | cp.max | cp.min | cp.norm1 | cp.norm_inf | cp.sum_largest | Pnorm):
        return 1.0, 1
    return 1.0, 0
