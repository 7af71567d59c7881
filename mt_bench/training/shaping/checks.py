"""Refusing, before any training, the shapes that basis functions could not guarantee."""

from collections.abc import Sequence

import numpy as np

from mt_bench.constraints import Constraint, Interactions, ShapeConstraint, Slope
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.scales import ON_A_SCALE, follows_from_scores
from mt_bench.errors import UnsupportedError
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.shaping.candidates import choose_shaping

_WITHOUT_GUARANTEE = "The method mt-adaptive takes it as it is, with no guarantee."


def check_shapes(constraints: Sequence[Constraint], schema: Schema, data: TrainingData) -> None:
    shapes = shape_constraints(constraints)
    for shape in shapes:
        _check_scale(shape, data.objective)
        if isinstance(shape, Slope):
            _check_beside_slope(shape, shapes, schema)
    _check_columns_are_usable(shapes, schema, data)


def _check_scale(shape: ShapeConstraint, objective: Objective) -> None:
    if follows_from_scores(shape, objective):
        return
    if objective.classifies:
        raise UnsupportedError(
            f'{shape} can be guaranteed for the log-odds, but not for the probability. Give it scale="logit". '
            f"{_WITHOUT_GUARANTEE}"
        )
    raise UnsupportedError(
        f'Under a log link, {shape} can be guaranteed only for the logarithm of the prediction. Give it scale="log". '
        f"{_WITHOUT_GUARANTEE}"
    )


def _check_beside_slope(slope: Slope, shapes: list[ShapeConstraint], schema: Schema) -> None:
    """The limits are put on the finished model. That keeps directions, and other orders along other columns."""
    for shape in shapes:
        shares_column = schema.position(slope.feature) in map(schema.position, shape.features)
        if isinstance(shape, ON_A_SCALE) or (shares_column and not isinstance(shape, Monotonic | Slope)):
            raise UnsupportedError(
                f"{slope} and {shape} cannot be guaranteed together, as limiting the slope would break the other. "
                "Leave the Slope out, or put Increasing or Decreasing in its place."
            )


def _check_columns_are_usable(shapes: list[ShapeConstraint], schema: Schema, data: TrainingData) -> None:
    """A model that had to ignore a column would obey its shapes, but would be of no use."""
    rows = data.labelled().unfilled
    shaping = choose_shaping(shapes, schema, rows)
    if shaping is None:
        return
    functions = shaping.derived.functions + shaping.linear.functions
    for position in set(shaping.hidden).difference(*(function.positions for function in functions)):
        if np.ptp(schema.impute(rows)[:, position]) == 0:
            continue
        involved = [
            shape
            for shape in shapes
            if isinstance(shape, Interactions) or position in map(schema.position, shape.features)
        ]
        if len(involved) > 1:
            has_groups = any(isinstance(shape, Interactions) for shape in involved)
            or_group = ", or put the columns of each shape in one group of Interactions" if has_groups else ""
            raise UnsupportedError(
                f"{' and '.join(map(str, involved))} can be guaranteed together only by a model that ignores "
                f"{schema.columns[position].name!r}. Leave one of them out{or_group}."
            )
