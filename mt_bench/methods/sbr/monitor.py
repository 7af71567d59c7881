"""Measuring violations during training, for choosing among epochs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Sampling, Stencil
from mt_bench.constraints.augmentation import compile_stencils
from mt_bench.constraints.checks import population_constraints, shape_constraints
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData

_N_ANCHORS = 200
_N_COPIES = 8

Scorer = Callable[[Array], Array]  # from rows to scores


class Violations(NamedTuple):
    shape: float  # the average violation of the shape constraints, in the targets' units
    excess: float  # of the population constraints over their bounds
    counted: list[Array]  # the rows' outputs as each population constraint counts them


class _Probes(NamedTuple):
    stencil: Stencil
    rows: Array
    on_scores: bool


class ViolationMonitor:
    """A fixed set of probes that the network is not trained on, around some of the rows."""

    def __init__(
        self,
        data: TrainingData,
        schema: Schema,
        constraints: Sequence[Constraint],
        rng: np.random.Generator,
        *,
        keeps_states: bool,
    ) -> None:
        """With `keeps_states`, the model takes gaps and codes as they came."""
        self._data = data
        self._rows = data.unfilled if keeps_states else data.rows
        shapes = shape_constraints(constraints)
        anchors = self._rows[rng.permutation(len(data))[:_N_ANCHORS]]
        sampling = Sampling(_N_COPIES, "every", rng, units=data.units)
        self._probes = []
        for number, stencil in compile_stencils(anchors, schema, shapes, sampling, apart=keeps_states):
            rows = stencil.rows(anchors).reshape(-1, anchors.shape[1])
            self._probes.append(_Probes(stencil, rows, shapes[number].is_on_scores(data.objective)))
        self._populations = [
            (constraint, data.totals_in_users_units(constraint, schema))
            for constraint in population_constraints(constraints)
        ]

    def measure(self, scores_of: Scorer) -> Violations:
        shape_violation = self._shape_violation(scores_of)
        excess = 0.0
        counted = []
        if self._populations:
            outputs = self._data.outputs(scores_of(self._rows))
            for constraint, totals in self._populations:
                _, _, constraint_excess = self._data.measure(constraint, totals, outputs)
                excess += constraint_excess
                counted.append(self._data.per_class(outputs, rounded=constraint.on_classes))
        return Violations(shape_violation, excess, counted)

    def _shape_violation(self, scores_of: Scorer) -> float:
        total = 0.0
        n_inequalities = 0
        for stencil, rows, on_scores in self._probes:
            scores = scores_of(rows)
            outputs = scores if on_scores else self._data.outputs(scores)
            total += np.maximum(stencil.excess(outputs.reshape(-1, stencil.n_slots)), 0).sum()
            n_inequalities += stencil.active.sum()
        return float(total / max(n_inequalities, 1))
