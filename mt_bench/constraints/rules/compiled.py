"""A rule on given rows: its constraints for the master step, and how far some predictions miss it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.rule import RULE_TOLERANCE, Rule
from mt_bench.constraints.rules.calling import checked_constraints
from mt_bench.constraints.rules.rows import RuleRows
from mt_bench.constraints.rules.scaling import Rewriter, size_of, value_of
from mt_bench.constraints.stencil import Units
from mt_bench.errors import InfeasibleError, InputError

_NEGLIGIBLE = 0.01  # a bound under this share of its comparison's size counts as 0


@dataclass(frozen=True)
class Miss:
    """How far predictions miss a rule. Each entry of each of its constraints is one check."""

    violations: Array  # in the units that the rule is written in
    scales: Array

    @property
    def relative_violations(self) -> Array:
        return np.asarray(self.violations / self.scales)

    @property
    def largest(self) -> float:
        return float(self.violations.max(initial=0.0))

    @property
    def relative(self) -> float:
        """The largest violation as a share of its own scale."""
        return float(self.relative_violations.max(initial=0.0))

    @property
    def worst(self) -> int:
        """The position of the check with that violation."""
        return int(self.relative_violations.argmax())

    @property
    def n_failed(self) -> int:
        return int((self.relative_violations > RULE_TOLERANCE).sum())

    @property
    def is_met(self) -> bool:
        return self.n_failed == 0

    def __str__(self) -> str:
        if not self.largest:
            return "it holds exactly"
        violation = self.violations[self.worst]
        scale = self.scales[self.worst]
        size = f"{violation:.4g}, which is {self.relative:.2%} of {scale:.4g}"
        if len(self.violations) == 1:
            return f"it is missed by {size}"
        return f"{self.n_failed:,} of its {len(self.violations):,} checks fail, and the worst is off by {size}"


@dataclass(frozen=True)
class _Comparison:
    """`gap <= 0` or `gap == 0`, for a CVXPY vector `gap`. A violation is relative to `scales`."""

    gap: Any
    is_equality: bool
    sizes: Array
    scales: Array

    def violations(self) -> Array:
        """At the values that the variables hold."""
        gaps = value_of(self.gap)
        violations = np.abs(gaps) if self.is_equality else np.maximum(gaps, 0)
        return np.where(np.isnan(violations), self.scales, violations)  # outside a function's domain, it is all missed


@dataclass(frozen=True)
class CompiledRule:
    """A rule for some rows. It speaks of their *outputs*, for which p = exposure · (origin + unit · output).

    Without `on_targets`, those are predictions in the user's units.
    """

    rule: Rule
    p: Any
    comparisons: tuple[_Comparison, ...]
    exposures: Array
    spread: float
    units: Units

    @property
    def n_rows(self) -> int:
        return len(self.exposures)

    def on_targets(self, units: Units) -> "CompiledRule":
        """The same rule, for outputs on the scale of the targets."""
        return replace(self, units=units)

    def constraints_on(self, outputs: Any) -> list[Any]:
        """The rule's CVXPY constraints on a CVXPY vector of outputs, each scaled to a size of about 1."""
        import cvxpy as cp

        predictions = cp.multiply(self.exposures, self.units.of_user(outputs))
        rewriter = Rewriter(self._replacements(predictions), self.spread)
        constraints = []
        for comparison in self.comparisons:
            gap = rewriter.rewritten(comparison.gap) / comparison.sizes
            constraints.append(gap == 0 if comparison.is_equality else gap <= 0)
        return constraints + rewriter.definitions

    def measure(self, outputs: Array) -> Miss:
        """`outputs` has one number for each row."""
        predictions = self.exposures * self.units.of_user(outputs)
        self.p.value = predictions
        if self._own_variables:
            self._choose_own_variables(predictions)
        violations = [comparison.violations() for comparison in self.comparisons]
        scales = [comparison.scales for comparison in self.comparisons]
        return Miss(np.concatenate([[], *violations]), np.concatenate([[], *scales]))

    @property
    def _own_variables(self) -> list[Any]:
        """The variables that the function made for itself, such as a level that all regions share."""
        by_id = {variable.id: variable for comparison in self.comparisons for variable in comparison.gap.variables()}
        return [variable for variable in by_id.values() if variable is not self.p]

    def _replacements(self, predictions: Any) -> dict[int, Any]:
        """What stands for each variable in a solver's problem. The function's own are counted in spreads."""
        own = {variable.id: self.spread * variable for variable in self._own_variables if not _has_bounds(variable)}
        return {**own, self.p.id: predictions}

    def _choose_own_variables(self, predictions: Array) -> None:
        """Give them the values at which the worst relative violation is least."""
        import cvxpy as cp

        replacements = self._replacements(cp.Constant(predictions))
        rewriter = Rewriter(replacements, self.spread)
        worst = cp.Variable(nonneg=True)
        constraints = []
        for comparison in self.comparisons:
            gap = rewriter.rewritten(comparison.gap) / comparison.scales
            constraints.append((cp.abs(gap) if comparison.is_equality else gap) <= worst)
        problem = cp.Problem(cp.Minimize(worst), constraints + rewriter.definitions)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # an inaccurate answer will do
                problem.solve(solver="CLARABEL")
        except (cp.error.SolverError, ValueError) as error:
            raise InputError(f"{self.rule} cannot be measured ({error}). Write it without a variable.") from error
        if worst.value is None:
            raise InputError(f"{self.rule} cannot be measured ({problem.status}). Write it without a variable.")
        for variable in self._own_variables:
            variable.value = variable.project(replacements.get(variable.id, variable).value)


def _has_bounds(variable: Any) -> bool:
    return variable.attributes["bounds"] is not None


def compile_rule(rule: Rule, rows: RuleRows, typical: Array) -> CompiledRule:
    """Call the rule's function on `rows`.

    `typical` has a label or a prediction for each row, before any exposure, or NaN. Only their spread is used.
    """
    import cvxpy as cp

    p = cp.Variable(len(rows), name="p")
    spread = _spread_of(typical * rows.exposures)
    constraints = checked_constraints(rule, p, rows.table())
    comparisons = [_comparison(rule, constraint, spread) for constraint in constraints if constraint.size]
    binding = tuple(comparison for comparison in comparisons if comparison is not None)
    return CompiledRule(rule, p, binding, rows.exposures, spread, Units())


def _spread_of(values: Array) -> float:
    known = values[np.isfinite(values)]
    if len(known) and np.ptp(known) > 0:
        return float(known.std())
    return float(np.abs(known).max(initial=0.0)) or 1.0


def _comparison(rule: Rule, constraint: Any, spread: float) -> _Comparison | None:
    """None if it asks for nothing, as a cap of infinity does."""
    import cvxpy as cp

    is_equality = isinstance(constraint, cp.constraints.Equality)
    gap = cp.vec(constraint.expr, order="C")
    sizes = size_of(gap, spread)
    constant_terms = _constant_terms(constraint)
    if (np.isinf(constant_terms) if is_equality else constant_terms == np.inf).any():
        raise InfeasibleError(f"{rule} cannot be met, as it asks for an infinite value. Check its bounds.")

    bounds = np.abs(_constant_side(constraint))
    bounds = np.where(bounds > 0, bounds, np.abs(constant_terms))
    scales = np.where(bounds > _NEGLIGIBLE * sizes, bounds, sizes)
    is_finite = np.isfinite(constant_terms)
    if is_finite.all():
        return _Comparison(gap, is_equality, sizes, scales)
    if not is_finite.any():
        return None
    return _Comparison(gap[is_finite], is_equality, sizes[is_finite], scales[is_finite])


def _constant_side(constraint: Any) -> Array:
    """For each entry, the left side less the right one, where a side that has a variable counts as 0."""
    left, right = (value_of(side) if side.is_constant() else 0.0 for side in constraint.args)
    return np.broadcast_to(left - right, constraint.shape).ravel()


def _constant_terms(constraint: Any) -> Array:
    """As `_constant_side`, but a linear constraint may have its constants anywhere, as in `sum(p) - total == 0`."""
    if not constraint.expr.is_affine():
        return _constant_side(constraint)
    for variable in constraint.variables():
        variable.value = variable.project(np.zeros(variable.shape))
    return value_of(constraint.expr).ravel()
