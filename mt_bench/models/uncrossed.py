"""Quantiles that never cross, and that keep their curvature."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model, states_of
from mt_bench.schema.states import States


@dataclass(frozen=True)
class Uncrossed:
    """`model` has a score for each level. Sorting them would take both minima and maxima, and so break any curvature.

    A minimum of concave curves is concave. So where `curvature` is -1, a level is the least of itself and the higher
    ones. Where it is 1, for convex curves, a level is the greatest of itself and the lower ones.
    """

    model: Model
    curvature: int

    @property
    def states(self) -> tuple[States, ...]:
        return states_of(self.model)

    def predict(self, rows: Array) -> Array:
        scores = self.model.predict(rows)
        if self.curvature > 0:
            return np.maximum.accumulate(scores, axis=1)
        return np.minimum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
