"""Checks on a list of constraints, made before any training."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from mt_bench.constraints.base import Constraint, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.limits import Bounded, output_range
from mt_bench.constraints.monotonic import Ordered
from mt_bench.constraints.rule import Rule
from mt_bench.errors import InfeasibleError, InputError
from mt_bench.schema.columns import Schema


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


def favouring(constraints: Iterable[Constraint], position: int | None) -> list[Constraint]:
    """The same constraints, told at which `position` the favourable class stands."""
    told = (each.favouring(position) if isinstance(each, PopulationConstraint) else each for each in constraints)
    return list(dict.fromkeys(told))


def rule_constraints(constraints: Iterable[Constraint]) -> list[Rule]:
    return [constraint for constraint in constraints if isinstance(constraint, Rule)]


def measured_constraints(constraints: Iterable[Constraint]) -> list[PopulationConstraint | Rule]:
    """Those that bind the real rows together, and are audited on all of them."""
    return [constraint for constraint in constraints if isinstance(constraint, PopulationConstraint | Rule)]


def probed_constraints(constraints: Iterable[Constraint]) -> list[Constraint]:
    """Those that must hold for any input, and are audited on probes."""
    return [constraint for constraint in constraints if isinstance(constraint, ShapeConstraint | Bounded)]


def infer_schema(table: pd.DataFrame, constraints: Sequence[Constraint], special: Any = None) -> Schema:
    """Describe `table`, taking the features of Ordered constraints for categories."""
    categorical = [constraint.feature for constraint in constraints if isinstance(constraint, Ordered)]
    return Schema.infer(table, categorical, special)


def resolve_all(constraints: Sequence[Constraint], schema: Schema, protected: Schema | None = None) -> list[Constraint]:
    """Resolve each constraint, drop repeats, and refuse those that contradict each other.

    A population constraint may also name the `protected` columns, which are no inputs of the model.
    """
    with_protected = schema.beside(protected)
    resolved = [
        constraint.resolve(with_protected if isinstance(constraint, PopulationConstraint) else schema)
        for constraint in constraints
    ]
    resolved = list(dict.fromkeys(resolved))

    low, high = output_range(resolved)
    if low >= high:
        raise InfeasibleError("The Bounded constraints leave no range between them. Keep one.")
    for kind in dict.fromkeys(type(constraint) for constraint in resolved):
        kind.require_compatible(resolved, schema)
    _require_agreeing_signs(shape_constraints(resolved), schema)
    return resolved


def _require_agreeing_signs(shapes: list[ShapeConstraint], schema: Schema) -> None:
    """Refuse two constraints that ask for opposite signs of one quantity in the same place."""
    claims = [(claim, number) for number, shape in enumerate(shapes) for claim in shape.sign_claims(schema)]
    claims.sort(key=lambda numbered: numbered[0].where)
    # Going up the ranges' lower ends, a claim need only be compared with the opposite one that reaches furthest.
    furthest: dict[tuple[Hashable, int], tuple[float, int]] = {}
    for (quantity, sign, (low, high)), number in claims:
        opposite_reach, opponent = furthest.get((quantity, -sign), (low, number))
        if low < opposite_reach:
            first, second = sorted((opponent, number))
            raise InfeasibleError(
                f"{shapes[first]} and {shapes[second]} contradict each other: only a degenerate model obeys both. "
                "Remove one, or limit them to separate ranges with `within`."
            )
        reach, _ = furthest.get((quantity, sign), (low, number))
        if high > reach:
            furthest[quantity, sign] = (high, number)
