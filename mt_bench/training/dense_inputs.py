"""What the dense networks see: standardised numbers and one-hot categories, and by choice more.

A small, smooth network is slow to learn a skewed scale or a jump. A column's rank supplies the first, and ramps
between the grades of a column with few values the second.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Ordered, ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Curve, Encoder, Tails
from mt_bench.schema.encoding import Scaling
from mt_bench.schema.states import states_in
from mt_bench.training.lookup_cells import fences

Inputs = Literal["plain", "robust", "curves"]
INPUTS = ("plain", "robust", "curves")

_RANK_PIECES = 32
_FEW_VALUES, _RARE = 16, 0.005  # a column with few values gets a ramp up to each one that is not rare


def dense_encoder(
    schema: Schema, rows: Array, constraints: Sequence[ShapeConstraint], inputs: Inputs, scaling: Scaling = "standard"
) -> Encoder:
    """For unfilled `rows`. "robust" squeezes outliers and flags gaps and codes, and "curves" adds ranks and ramps.

    Columns whose slopes are constrained get no curve, because each knot would be a kink to undo.
    """
    if inputs == "plain":
        return Encoder(schema, scaling=scaling)
    monotone = {schema.position(c.feature) for c in constraints if isinstance(c, Monotonic)}
    sloped = {schema.position(f) for c in constraints if not isinstance(c, Monotonic | Ordered) for f in c.features}
    curves, tails = [], []
    for position, column in enumerate(schema.columns):
        values = np.sort(rows[~column.is_off_scale(rows[:, position]), position])
        if column.kind == "category" or len(np.unique(values)) <= 2:
            continue
        tails += tails_of(position, values, scaling)
        if inputs == "curves" and position not in sloped:
            curves += [_rank(position, values), *(_ramps(position, values) if position in monotone else ())]
    return Encoder(schema, tuple(curves), scaling, states=states_in(schema, rows), tails=tuple(tails))


def tails_of(position: int, ascending: Array, scaling: Scaling = "standard") -> list[Tails]:
    """One if the column has outliers, and else none."""
    low, high = map(float, fences(ascending))
    if low <= ascending[0] and ascending[-1] <= high:
        return []
    squeezed = Tails(position, low, high, 0.0, 1.0)(ascending)
    origin, unit = (squeezed.mean(), squeezed.std()) if scaling == "standard" else (squeezed[0], np.ptp(squeezed))
    return [Tails(position, low, high, float(origin), float(unit))]


def _rank(position: int, ascending: Array) -> Curve:
    """The standardised rank. Equal values share the middle one of theirs."""
    knots = np.unique(ascending)
    if len(knots) > _RANK_PIECES + 1:
        knots = np.unique(np.quantile(ascending, np.linspace(0, 1, _RANK_PIECES + 1), method="nearest"))
    ranks = np.searchsorted(ascending, knots, "left") + np.searchsorted(ascending, knots, "right")
    seen = np.interp(ascending, knots, ranks)
    return Curve(position, knots, (ranks - seen.mean()) / seen.std())


def _ramps(position: int, values: Array) -> list[Curve]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > _FEW_VALUES:
        return []
    knots = np.union1d(distinct[counts >= _RARE * len(values)], distinct[[0, -1]])
    rise = np.array([0.0, 1.0])
    return [Curve(position, np.array(ends), rise - np.interp(values, ends, rise).mean()) for ends in pairwise(knots)]
