"""Measuring violations during training, for choosing among epochs and iterates."""

from collections.abc import Callable, Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Sampling
from mt_bench.constraints.augmentation import compile_stencils
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData

_COPIES = 8


class ViolationMonitor:
    """A fixed set of probes that no model is trained on, around at most `n_anchors` of the rows."""

    def __init__(
        self,
        data: TrainingData,
        schema: Schema,
        constraints: Sequence[Constraint],
        rng: np.random.Generator,
        n_anchors: int = 200,
        *,
        apart: bool = False,
    ) -> None:
        """With `apart`, the model takes gaps and codes as they came."""
        self._rows, sampling = data.unfilled if apart else data.rows, Sampling(_COPIES, "every", rng, units=data.units)
        self._data = data
        shapes, anchors = shape_constraints(constraints), self._rows[rng.permutation(len(data))[:n_anchors]]
        self._stencils = [
            (
                shapes[number].on_logit and data.objective.classifies,
                stencil,
                stencil.rows(anchors).reshape(-1, anchors.shape[1]),
            )
            for number, stencil in compile_stencils(anchors, schema, shapes, sampling, apart=apart)
        ]
        self._populations = population_constraints(constraints)
        self._users_totals = [data.totals_in_users_units(constraint, schema) for constraint in self._populations]
        self.totals = [totals.on_targets(data.units) for totals in self._users_totals]
        self.counted: list[Array] = []  # the outputs as each population constraint saw them when last measured

    def measure(self, scores_of: Callable[[Array], Array]) -> tuple[float, float]:
        """The shape constraints' average violation, in target units, and the population constraints' excess."""
        total, count, excess = 0.0, 0, 0.0
        for on_logit, stencil, rows in self._stencils:
            scores = scores_of(rows)
            outputs = scores if on_logit else self._data.outputs(scores)
            total += np.maximum(stencil.excess(outputs.reshape(-1, stencil.n_slots)), 0).sum()
            count += stencil.active.sum()
        if self.totals:
            outputs = self._data.outputs(scores_of(self._rows))
            self.counted = [self._data.per_class(outputs, rounded=c.on_classes) for c in self._populations]
            for constraint, totals in zip(self._populations, self._users_totals, strict=True):
                excess += self._data.measure(constraint, totals, outputs)[2]
        return float(total / max(count, 1)), excess
