"""Refusing a constraint that training on the targets cannot keep in the user's units."""

from collections.abc import Sequence

import numpy as np

from mt_bench.constraints import Bounded, Constraint, Sampling, ShapeConstraint
from mt_bench.errors import UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData


def require_users_units(constraints: Sequence[Constraint], schema: Schema, data: TrainingData) -> None:
    """A user's objective may bend the labels, as a logarithm does. Only the order of two predictions survives that."""
    if data.objective.classifies or _is_linear(data):
        return
    for constraint in constraints:
        if not (isinstance(constraint, Bounded) or _only_compares(constraint, schema, data)):
            raise UnsupportedError(
                f"{type(data.objective).__name__} trains on another scale than the labels', on which {constraint} "
                "would mean something else. Use a built-in objective, or transform the labels yourself."
            )


def _is_linear(data: TrainingData) -> bool:
    targets = np.array([[0.5], [2.0]])
    return bool(np.allclose(data.objective.labels(targets).ravel(), data.units.of_user(targets).ravel(), atol=0))


def _only_compares(constraint: Constraint, schema: Schema, data: TrainingData) -> bool:
    if not isinstance(constraint, ShapeConstraint):
        return False
    sampling = Sampling(3, "neighbours", np.random.default_rng(0))
    return all(stencil.only_compares for stencil in constraint.compile(data.rows[:10], schema, sampling))
