"""Constraints as a sign for each input, for learners that can be told no more than that."""

from collections.abc import Sequence

import numpy as np

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.errors import UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Encoder, Flags
from mt_bench.schema.encoding import Scaling, input_columns


def directed_encoder(schema: Schema, constraints: Sequence[Constraint], scaling: Scaling = "standard") -> Encoder:
    """An encoder under which every order of categories is a matter of signs."""
    orders = merged_orders(constraints, schema).items()
    flags = tuple(Flags(at, order.codes(schema), order.closure(strict=False)) for at, order in orders)
    return Encoder(schema, scaling=scaling, flags=flags)


def input_directions(encoder: Encoder, constraints: Sequence[Constraint]) -> Array:
    """1 for each input of a `directed_encoder` in which the model must rise, -1 where it must fall, and else 0."""
    schema = encoder.schema
    signs = {schema.position(f): sign for c in shape_constraints(constraints) for f, sign in c.directions.items()}
    plain = np.array([signs.get(at, 0) for at in input_columns(schema)], int)
    return np.pad(plain, (0, len(encoder.sources) - len(plain)), constant_values=1)


def require_whole_ranges(constraints: Sequence[Constraint], subject: str) -> None:
    for constraint in constraints:
        if isinstance(constraint, Monotonic) and constraint.within:
            raise UnsupportedError(f"{subject} monotone everywhere or nowhere, so not {constraint}. Use mt or sbr.")
