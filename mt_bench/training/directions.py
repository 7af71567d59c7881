"""Constraints as a sign for each input, for learners that can be told no more than that."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.errors import UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Encoder, Flags
from mt_bench.schema.encoding import Scaling, input_columns
from mt_bench.schema.native import NativeEncoder, categories_told_apart
from mt_bench.schema.states import states_in


def order_flags(schema: Schema, constraints: Sequence[Constraint]) -> tuple[Flags, ...]:
    orders = merged_orders(constraints, schema).items()
    return tuple(Flags(at, order.codes(schema), order.closure(strict=False)) for at, order in orders)


def directed_encoder(schema: Schema, constraints: Sequence[Constraint], scaling: Scaling = "standard") -> Encoder:
    """An encoder under which every order of categories is a matter of signs."""
    return Encoder(schema, scaling=scaling, flags=order_flags(schema, constraints))


def column_directions(schema: Schema, constraints: Sequence[Constraint]) -> dict[int, int]:
    """1 by the position of each column in which the model must rise, and -1 where it must fall."""
    return {schema.position(f): sign for c in shape_constraints(constraints) for f, sign in c.directions.items()}


def input_directions(encoder: Encoder, constraints: Sequence[Constraint]) -> Array:
    """The same for each input of a `directed_encoder`, with 0 for a free one."""
    signs = column_directions(encoder.schema, constraints)
    plain = np.array([signs.get(at, 0) for at in input_columns(encoder.schema)], int)
    return np.where(encoder.is_state, 0, np.pad(plain, (0, len(encoder.sources) - len(plain)), constant_values=1))


def require_whole_ranges(constraints: Sequence[Constraint], subject: str) -> None:
    for constraint in constraints:
        if isinstance(constraint, Monotonic) and constraint.within:
            raise UnsupportedError(f"{subject} monotone everywhere or nowhere, so not {constraint}. Use mt or sbr.")


def native_encoder(schema: Schema, constraints: Sequence[Constraint], rows: Array) -> tuple[NativeEncoder, Array]:
    """For unfilled `rows`. It comes with 1 or -1 for each input in which a model must rise or fall, and else 0."""
    directions = column_directions(schema, constraints)
    states = states_in(schema, rows)
    # NaN alone would merge a column's states, and in a constrained column tie them to one end of its scale.
    marked = tuple(column for column in states if column.count > 1 or column.position in directions)
    orders = order_flags(schema, constraints)
    encoder = NativeEncoder(schema, orders, states, marked, limits=categories_told_apart(schema, rows))
    signs = encoder.rising.astype(int)
    signs[list(directions)] = list(directions.values())
    return encoder, signs
