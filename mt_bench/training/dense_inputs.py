"""What the dense networks see: standardised numbers and one-hot categories, and by choice more.

A small, smooth network is slow to learn a skewed scale or a jump. A column's rank supplies the first, and ramps
between the grades of a column with few values the second.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Curve, Encoder, Tails
from mt_bench.schema.encoding import Scaling
from mt_bench.schema.states import states_in
from mt_bench.training.directions import sloped_positions
from mt_bench.training.lookup_cells import doubled_ranks, fences

Inputs = Literal["plain", "robust", "curves"]
INPUTS = ("plain", "robust", "curves")

_RANK_PIECES = 32
_FEW_VALUES = 16  # a column with no more gets a ramp up to each value that is not rare
_RARE_SHARE = 0.005


def dense_encoder(
    schema: Schema, rows: Array, constraints: Sequence[ShapeConstraint], inputs: Inputs, scaling: Scaling = "standard"
) -> Encoder:
    """For unfilled `rows`. "robust" squeezes outliers and flags gaps and codes, and "curves" adds ranks and ramps.

    Columns whose slopes are constrained get no curve, because each knot would be a kink to undo.
    """
    if inputs == "plain":
        return Encoder(schema, scaling=scaling)
    directions = [constraint for constraint in constraints if isinstance(constraint, Monotonic)]
    monotone = {schema.position(constraint.feature) for constraint in directions}
    sloped = sloped_positions(constraints, schema)
    curves = []
    tails = []
    for position, column in enumerate(schema.columns):
        values = rows[:, position]
        ascending = np.sort(values[~column.is_off_scale(values)])
        if column.kind == "category" or len(np.unique(ascending)) <= 2:
            continue
        tails += _tails(position, ascending, scaling)
        if inputs == "curves" and position not in sloped:
            curves.append(_rank(position, ascending))
            if position in monotone:
                curves += _ramps(position, ascending)
    return Encoder(schema, tuple(curves), scaling, states=states_in(schema, rows), tails=tuple(tails))


def _tails(position: int, ascending: Array, scaling: Scaling) -> list[Tails]:
    """One if the column has outliers, and else none."""
    low, high = map(float, fences(ascending))
    if low <= ascending[0] and ascending[-1] <= high:
        return []
    squeezed = Tails(position, low, high, 0.0, 1.0)(ascending)
    if scaling == "standard":
        return [Tails(position, low, high, float(squeezed.mean()), float(squeezed.std()))]
    return [Tails(position, low, high, float(squeezed[0]), float(np.ptp(squeezed)))]


def _rank(position: int, ascending: Array) -> Curve:
    """The standardised rank."""
    knots = np.unique(ascending)
    if len(knots) > _RANK_PIECES + 1:
        knots = np.unique(np.quantile(ascending, np.linspace(0, 1, _RANK_PIECES + 1), method="nearest"))
    ranks = doubled_ranks(ascending, knots)
    row_ranks = np.interp(ascending, knots, ranks)
    return Curve(position, knots, (ranks - row_ranks.mean()) / row_ranks.std())


def _ramps(position: int, values: Array) -> list[Curve]:
    """A centred ramp from each grade to the next, if the column has few values."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > _FEW_VALUES:
        return []
    knots = np.union1d(distinct[counts >= _RARE_SHARE * len(values)], distinct[[0, -1]])
    heights = np.array([0.0, 1.0])
    ramps = []
    for ends in pairwise(knots):
        mean_height = np.interp(values, ends, heights).mean()
        ramps.append(Curve(position, np.array(ends), heights - mean_height))
    return ramps
