"""Checking a fitted model against the bounds of its population constraints."""

from collections.abc import Sequence

from mt_bench._utils.arrays import Array
from mt_bench.constraints import PopulationConstraint
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData

MISSED_BOUND = ".* is not met on the training rows"  # filters the warning, for callers that print it themselves
_ROUNDING = 1e-6


def missed_bounds(
    constraints: Sequence[PopulationConstraint], schema: Schema, data: TrainingData, outputs: Array
) -> list[str]:
    """A sentence for each constraint that `outputs` break on the training rows."""
    sentences = []
    for constraint in constraints:
        name, value, excess = data.measure(constraint, data.totals_in_users_units(constraint, schema), outputs)
        if excess > _ROUNDING:
            sentences.append(
                f"{constraint} is not met on the training rows: {name} is {value:.4g}, "
                f"and the bound is exceeded by {excess:.2g}."
            )
    return sentences
