"""Checks on a list of constraints, made before any training."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from mt_bench.constraints.base import Bounds, Constraint, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.interactions import JointMonotonic, MonotonicDominance, RangeDominance
from mt_bench.constraints.monotonic import Monotonic, Ordered, merged_orders
from mt_bench.errors import InfeasibleError, InputError
from mt_bench.tables.schema import Schema

_EVERYWHERE = (-float("inf"), float("inf"))


def as_constraints(constraints: Any) -> list[Constraint]:
    """Accept None, one constraint or several."""
    if constraints is None:
        return []
    listed = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    for constraint in listed:
        if not isinstance(constraint, Constraint):
            raise InputError(f"{constraint!r} is not a constraint. Use one from mt_bench.constraints.")
    return listed


def shape_constraints(constraints: Iterable[Constraint]) -> list[ShapeConstraint]:
    return [constraint for constraint in constraints if isinstance(constraint, ShapeConstraint)]


def population_constraints(constraints: Iterable[Constraint]) -> list[PopulationConstraint]:
    return [constraint for constraint in constraints if isinstance(constraint, PopulationConstraint)]


def infer_schema(table: pd.DataFrame, constraints: Sequence[Constraint]) -> Schema:
    """Describe `table`, taking the features of Ordered constraints for categories."""
    return Schema.infer(table, [constraint.feature for constraint in constraints if isinstance(constraint, Ordered)])


def resolve_all(constraints: Sequence[Constraint], schema: Schema) -> list[Constraint]:
    """Resolve each constraint, drop repeats, and refuse those that contradict each other."""
    resolved = list(dict.fromkeys(constraint.resolve(schema) for constraint in constraints))
    for first, second in combinations(shape_constraints(resolved), 2):
        if _contradict(first, second, schema):
            raise InfeasibleError(
                f"{first} and {second} contradict each other: only a degenerate model obeys both. "
                "Remove one, or limit them to separate ranges with `within`."
            )
    merged_orders(resolved, schema)
    falling = {schema.position(f) for c in shape_constraints(resolved) for f, sign in c.directions.items() if sign < 0}
    for joint in resolved:
        if isinstance(joint, JointMonotonic) and {schema.position(feature) for feature in joint.features} <= falling:
            raise InfeasibleError(f"{joint} contradicts Decreasing on both of its features. Remove one of the three.")
    return resolved


def _claims(constraint: ShapeConstraint, schema: Schema) -> list[tuple[Any, int, Bounds]]:
    """What the constraint asks for, as (quantity, its sign, where)."""
    positions = [schema.position(feature) for feature in constraint.features]
    if isinstance(constraint, Monotonic | Curved):
        order = "slope" if isinstance(constraint, Monotonic) else "curvature"
        return [((order, positions[0]), constraint.sign, constraint.domain)]
    claims: list[tuple[Any, int, Bounds]] = [
        (("slope", schema.position(feature)), sign, _EVERYWHERE) for feature, sign in constraint.directions.items()
    ]
    if isinstance(constraint, MonotonicDominance | RangeDominance):
        claims.append(((type(constraint), *sorted(positions)), 1 if positions[0] < positions[1] else -1, _EVERYWHERE))
    return claims


def _contradict(first: ShapeConstraint, second: ShapeConstraint, schema: Schema) -> bool:
    return any(
        quantity == other and sign != other_sign and max(where[0], elsewhere[0]) < min(where[1], elsewhere[1])
        for quantity, sign, where in _claims(first, schema)
        for other, other_sign, elsewhere in _claims(second, schema)
    )
