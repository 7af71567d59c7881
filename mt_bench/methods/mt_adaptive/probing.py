"""Fresh probes for each iteration, as a lookup network reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Sampling, ShapeConstraint, Stencil
from mt_bench.constraints.augmentation import random_rows, stencils_of
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.stencil import Units
from mt_bench.models.lookup import Cells, Entries
from mt_bench.schema.native import NativeEncoder

_PIECES = 16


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
    def _knots(self) -> dict[int, dict[int, Array]]:
        """Half of a feature's probes are spread over its bounds, and half follow its data, where a curve can bend."""
        schema, knots = self.encoder.schema, {}
        for number, constraint in enumerate(self.constraints):
            if isinstance(constraint, OneFeatureConstraint) and not constraint.log:
                (low, high), values = constraint.probed, self.rows[:50_000, at := schema.position(constraint.feature)]
                inside = values[(values >= low) & (values <= high) & ~schema.columns[at].is_off_scale(values)]
                quantiles = np.quantile(inside, np.linspace(0, 1, _PIECES + 1)) if len(inside) else inside
                knots[number] = {at: np.union1d(np.linspace(low, high, _PIECES + 1), quantiles)}
        return knots

    def draw(self, hot: Array, rng: np.random.Generator) -> Probes:
        """Around real rows, random rows from the whole range, and `hot`: the last iteration's worst offenders."""
        schema, half = self.encoder.schema, self.n_anchors // 2
        real = self.rows[rng.integers(len(self.rows), size=half)]
        anchors = np.concatenate([real, random_rows(self.rows, schema, self.constraints, half, rng), hot])
        stencils = [
            (constraint, stencil)
            for number, constraint in enumerate(self.constraints)
            for sampling in [Sampling(self.n_copies, "neighbours", rng, True, self._knots.get(number), self.units)]
            for stencil in stencils_of(constraint, anchors, schema, sampling, apart=True)
        ]
        slots = [stencil.rows(anchors).reshape(-1, anchors.shape[1]) for _, stencil in stencils]
        return Probes(anchors, stencils, self.cells.locate(self.encoder(np.concatenate([anchors[:0], *slots]))))
