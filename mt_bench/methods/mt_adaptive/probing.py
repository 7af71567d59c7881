"""Fresh probes for each iteration, as a lookup network reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Sampling, ShapeConstraint, Stencil
from mt_bench.constraints.augmentation import random_rows, stencils_of
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.constraints.stencil import Units
from mt_bench.constraints.turning import Turning
from mt_bench.models.lookup import Cells, Entries
from mt_bench.schema.columns import Column, Schema
from mt_bench.schema.native import NativeEncoder
from mt_bench.training.lookup_cells import NO_SPAN

_PIECES = 16
_MOST_ROWS = 50_000  # whose quantiles the probes follow


class Probes(NamedTuple):
    anchors: Array
    stencils: list[tuple[ShapeConstraint, Stencil]]
    entries: Entries  # of all slots, stencil by stencil


@dataclass(frozen=True)
class Prober:
    rows: Array  # unfilled
    constraints: Sequence[ShapeConstraint]
    encoder: NativeEncoder
    cells: Cells
    n_anchors: int
    n_copies: int
    units: Units

    @cached_property
    def _knots(self) -> list[dict[int, Array] | None]:
        """For each constraint, as `Sampling` takes them."""
        return [self._knots_of(constraint) for constraint in self.constraints]

    def _knots_of(self, constraint: ShapeConstraint) -> dict[int, Array] | None:
        """Half of a feature's probes are spread over its bounds, and half follow its data, where a curve can bend."""
        if not isinstance(constraint, OneFeatureConstraint) or constraint.log:
            return None
        position = self.encoder.schema.position(constraint.feature)
        column = self.encoder.schema.columns[position]
        low, high = constraint.probed
        values = self.rows[:_MOST_ROWS, position]
        inside = values[(values >= low) & (values <= high) & ~column.is_off_scale(values)]
        quantiles = np.quantile(inside, np.linspace(0, 1, _PIECES + 1)) if len(inside) else inside
        return {position: np.union1d(np.linspace(low, high, _PIECES + 1), quantiles)}

    def draw(self, offenders: Array, rng: np.random.Generator) -> Probes:
        """Probes around real rows, random rows from the whole range, and the last iteration's worst `offenders`."""
        schema = self.encoder.schema
        half = self.n_anchors // 2
        real = self.rows[rng.integers(len(self.rows), size=half)]
        made_up = random_rows(self.rows, schema, self.constraints, half, rng)
        anchors = np.concatenate([real, made_up, offenders])

        stencils = []
        probes = [anchors[:0]]  # so that there is an array to join even with no constraint
        for constraint, knots in zip(self.constraints, self._knots, strict=True):
            sampling = Sampling(self.n_copies, "neighbours", rng, stratified=True, knots=knots, units=self.units)
            for stencil in stencils_of(constraint, anchors, schema, sampling, apart=True):
                stencils.append((constraint, stencil))
                probes.append(stencil.rows(anchors).reshape(-1, anchors.shape[1]))
        inputs = self.encoder(np.concatenate(probes))
        return Probes(anchors, stencils, self.cells.locate(inputs))


def probed_spans(constraints: Sequence[ShapeConstraint], schema: Schema) -> dict[int, tuple[float, float]]:
    """By each constrained number's position, the range over which the network must be able to follow its probes."""
    spans: dict[int, tuple[float, float]] = {}
    for constraint in constraints:
        if isinstance(constraint, Ordered):
            continue
        for which, feature in enumerate(constraint.features):
            column = schema[feature]
            low, high = _probed_range(constraint, which, column)
            # A bound that the data set may be an outlier's, so it is left out.
            if isinstance(constraint, Monotonic | Turning):
                low = low if low < column.low else math.inf
                high = high if high > column.high else -math.inf
            position = schema.position(feature)
            earlier_low, earlier_high = spans.get(position, NO_SPAN)
            spans[position] = min(earlier_low, low), max(earlier_high, high)
    return spans


def _probed_range(constraint: ShapeConstraint, which: int, column: Column) -> tuple[float, float]:
    """Of one of the constraint's features. A user's own constraint need not have bounds."""
    if isinstance(constraint, OneFeatureConstraint):
        return constraint.probed
    if isinstance(constraint, TwoFeatureConstraint):
        return constraint.range_of(which)
    return column.low, column.high
