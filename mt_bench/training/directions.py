"""Constraints as a sign for each input, for learners that can be told no more than that."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Interactions, Ordered, ShapeConstraint, Slope
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.constraints.turning import Turning
from mt_bench.errors import UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Encoder, Flags
from mt_bench.schema.encoding import Scaling, input_columns
from mt_bench.schema.native import NativeEncoder, categories_told_apart
from mt_bench.schema.states import states_in


def order_flags(schema: Schema, constraints: Sequence[Constraint]) -> tuple[Flags, ...]:
    """For each ordered column, the inputs in which a model that obeys the order only has to rise."""
    orders = merged_orders(constraints, schema)
    return tuple(
        Flags(position, order.codes(schema), order.closure(strict=False)) for position, order in orders.items()
    )


def directed_encoder(schema: Schema, constraints: Sequence[Constraint], scaling: Scaling = "standard") -> Encoder:
    """An encoder under which every order of categories is a matter of signs."""
    return Encoder(schema, scaling=scaling, flags=order_flags(schema, constraints))


def column_directions(schema: Schema, constraints: Sequence[Constraint]) -> dict[int, int]:
    """1 by the position of each column in which the model must rise, and -1 where it must fall."""
    directions = {}
    for constraint in shape_constraints(constraints):
        for feature, sign in constraint.directions.items():
            directions[schema.position(feature)] = sign
    return directions


def input_directions(encoder: Encoder, constraints: Sequence[Constraint]) -> Array:
    """The same for each input of a `directed_encoder`, with 0 for a free one."""
    directions = column_directions(encoder.schema, constraints)
    plain_signs = [directions.get(position, 0) for position in input_columns(encoder.schema)]
    signs = np.ones(len(encoder.sources), int)  # the orders' flags follow the plain inputs, and they rise
    signs[: len(plain_signs)] = plain_signs
    return np.where(encoder.is_state, 0, signs)


def sloped_positions(constraints: Sequence[ShapeConstraint], schema: Schema) -> set[int]:
    """The columns under a constraint that asks for more than a direction or an order."""
    sloped = [constraint for constraint in constraints if not isinstance(constraint, Monotonic | Turning | Ordered)]
    return {schema.position(feature) for constraint in sloped for feature in constraint.features}


def shaped_positions(constraints: Sequence[Constraint], schema: Schema) -> list[int]:
    """The columns that a learner may see only through basis functions, as a sign is not enough for them."""
    positions: set[int] = set()
    for shape in shape_constraints(constraints):
        is_a_sign = isinstance(shape, Ordered) or (isinstance(shape, Monotonic) and not shape.within)
        if not (is_a_sign or isinstance(shape, Slope | Interactions)):
            positions.update(schema.position(feature) for feature in shape.features)
    return sorted(positions)


def require_whole_ranges(constraints: Sequence[Constraint], sentence_start: str) -> None:
    """Refuse a direction that holds only in a part of the range. The message starts as in "Trees are"."""
    for constraint in constraints:
        if isinstance(constraint, Monotonic) and constraint.within:
            raise UnsupportedError(
                f"{sentence_start} monotone everywhere or nowhere, so not {constraint}. Use the method blend."
            )


def native_encoder(schema: Schema, constraints: Sequence[Constraint], rows: Array) -> tuple[NativeEncoder, Array]:
    """An encoder for unfilled `rows`, and 1 or -1 for each input in which a model must rise or fall, and else 0."""
    directions = column_directions(schema, constraints)
    states = states_in(schema, rows)
    # NaN alone would merge a column's states, and in a constrained column tie them to one end of its scale.
    constrained = {*directions, *shaped_positions(constraints, schema)}
    marked = tuple(column for column in states if column.count > 1 or column.position in constrained)
    orders = order_flags(schema, constraints)
    encoder = NativeEncoder(schema, orders, states, marked, limits=categories_told_apart(schema, rows))
    signs = encoder.rising.astype(int)
    signs[list(directions)] = list(directions.values())
    return encoder, signs
