"""Checks on a list of constraints, made before any training."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from mt_bench.constraints.base import Bounds, Constraint, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.interactions import JointMonotonic, MonotonicDominance, RangeDominance
from mt_bench.constraints.limits import Bounded, Slope, output_range
from mt_bench.constraints.monotonic import Monotonic, Ordered, merged_orders
from mt_bench.errors import InfeasibleError, InputError
from mt_bench.schema.columns import Schema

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


def probed_constraints(constraints: Iterable[Constraint]) -> list[Constraint]:
    """Those that must hold for any input, and are audited on probes."""
    return [constraint for constraint in constraints if isinstance(constraint, ShapeConstraint | Bounded)]


def infer_schema(table: pd.DataFrame, constraints: Sequence[Constraint], special: Any = None) -> Schema:
    """Describe `table`, taking the features of Ordered constraints for categories."""
    return Schema.infer(table, [c.feature for c in constraints if isinstance(c, Ordered)], special)


def resolve_all(constraints: Sequence[Constraint], schema: Schema, protected: Schema | None = None) -> list[Constraint]:
    """Resolve each constraint, drop repeats, and refuse those that contradict each other.

    A population constraint may also name the `protected` columns, which lie beside the inputs.
    """
    wide = schema.beside(protected)
    resolved = list(
        dict.fromkeys(c.resolve(wide if isinstance(c, PopulationConstraint) else schema) for c in constraints)
    )
    _require_compatible_limits(resolved, schema)
    if pair := _contradiction(shape_constraints(resolved), schema):
        raise InfeasibleError(
            f"{pair[0]} and {pair[1]} contradict each other: only a degenerate model obeys both. "
            "Remove one, or limit them to separate ranges with `within`."
        )
    merged_orders(resolved, schema)
    falling = {schema.position(f) for c in shape_constraints(resolved) for f, sign in c.directions.items() if sign < 0}
    for joint in resolved:
        if isinstance(joint, JointMonotonic) and {schema.position(feature) for feature in joint.features} <= falling:
            raise InfeasibleError(f"{joint} contradicts Decreasing on both of its features. Remove one of the three.")
    return resolved


def _require_compatible_limits(constraints: Sequence[Constraint], schema: Schema) -> None:
    low, high = output_range(constraints)
    if low >= high:
        raise InfeasibleError("The Bounded constraints leave no range between them. Keep one.")
    by_place: dict[tuple[int, str], list[Slope]] = {}
    for slope in (constraint for constraint in constraints if isinstance(constraint, Slope)):
        for other in (earlier := by_place.setdefault((schema.position(slope.feature), slope.scale), [])):
            if _overlap(slope.domain, other.domain) > 0 > _overlap(slope.ends, other.ends):
                raise InfeasibleError(f"{other} and {slope} contradict each other. Remove one.")
        earlier.append(slope)
        if not slope.allows_flat and min(map(abs, slope.ends)) * (slope.probed[1] - slope.probed[0]) > high - low:
            raise InfeasibleError(f"{slope} takes the output outside its Bounded range. Loosen one of them.")


def _overlap(one: Bounds, other: Bounds) -> float:
    return min(one[1], other[1]) - max(one[0], other[0])


def _claims(constraint: ShapeConstraint, schema: Schema) -> list[tuple[Any, int, Bounds]]:
    """What the constraint asks for, as (quantity, its sign, where)."""
    positions = [schema.position(feature) for feature in constraint.features]
    if isinstance(constraint, Monotonic | Curved):
        order = "slope" if isinstance(constraint, Monotonic) else "curvature"
        return [((order, positions[0]), constraint.sign, constraint.domain)]
    if isinstance(constraint, Slope):
        return [(("slope", positions[0]), constraint.sign, constraint.domain)] * abs(constraint.sign)
    claims: list[tuple[Any, int, Bounds]] = [
        (("slope", schema.position(feature)), sign, _EVERYWHERE) for feature, sign in constraint.directions.items()
    ]
    if isinstance(constraint, MonotonicDominance | RangeDominance):
        claims.append(((type(constraint), *sorted(positions)), 1 if positions[0] < positions[1] else -1, _EVERYWHERE))
    return claims


def _contradiction(shapes: list[ShapeConstraint], schema: Schema) -> list[ShapeConstraint]:
    """Two constraints that ask for opposite signs of one quantity in the same place, or none."""
    claims = [
        (where, number, quantity, sign)
        for number, constraint in enumerate(shapes)
        for quantity, sign, where in _claims(constraint, schema)
    ]
    # Going up the ranges' lower ends, a claim need only be held against the opposite one that reaches furthest.
    furthest: dict[tuple[Any, int], tuple[float, int]] = {}
    for (low, high), number, quantity, sign in sorted(claims, key=lambda claim: claim[:2]):
        reach, other = furthest.get((quantity, -sign), (low, number))
        if low < reach:
            return [shapes[at] for at in sorted((other, number))]
        if high > furthest.get((quantity, sign), (low, number))[0]:
            furthest[quantity, sign] = high, number
    return []
