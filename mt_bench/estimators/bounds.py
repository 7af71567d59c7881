"""Checking bounds: a Bounded before training, and those of population constraints and rules after it."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Bounded, Constraint, PopulationConstraint, Rule, ShapeConstraint
from mt_bench.constraints.limits import output_range
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.rules import compiled_rules

MISSED_BOUND = ".* is not met on the training rows"  # filters the warning, for callers that print it themselves
_ROUNDING = 1e-6


def check_bounded(constraints: Sequence[Constraint], guaranteed: Sequence[ShapeConstraint], data: TrainingData) -> None:
    """Refuse a range that excludes the labels, or whose clipping would break a `guaranteed` shape."""
    if not any(isinstance(constraint, Bounded) for constraint in constraints):
        return
    low, high = output_range(constraints)
    labelled = data.labelled()
    labels = data.objective.labels(labelled.targets)
    if data.objective.classifies or data.objective.has_log_link:  # a single label is no chance, and no rate
        mean = float(np.average(labels, weights=labelled.weights))
        if not low <= mean <= high:
            raise InputError(
                f"Bounded excludes the mean of the labels, which is {mean:.4g}. Widen it, or check its unit."
            )
    elif labels.min() > high or labels.max() < low:
        raise InputError(
            f"Bounded excludes the labels, which run from {labels.min():g} to {labels.max():g}. "
            "Widen it, or check its unit."
        )
    for shape in guaranteed:
        if not shape.survives_clipping(low, high):
            raise UnsupportedError(
                f"Bounded is kept by clipping, which would break {shape}. Leave Bounded out. "
                "The method mt-adaptive takes both, with no guarantee for the shape."
            )


def missed_bounds(
    constraints: Sequence[PopulationConstraint], schema: Schema, data: TrainingData, predictions: Array
) -> list[str]:
    """A sentence for each constraint that the `predictions` break on the training rows."""
    outputs = data.outputs_of(predictions)
    sentences = []
    for constraint in constraints:
        name, value, excess = data.measure(constraint, data.totals_in_users_units(constraint, schema), outputs)
        if excess > _ROUNDING:
            sentences.append(
                f"{constraint} is not met on the training rows: {name} is {value:.4g}, "
                f"and the bound is exceeded by {excess:.2g}."
            )
    return sentences


def missed_rules(rules: Sequence[Rule], data: TrainingData, predictions: Array) -> list[str]:
    """A sentence for each rule that the `predictions` miss by more than its tolerance on the training rows."""
    outputs = data.outputs_of(predictions)[:, 0]
    sentences = []
    for compiled in compiled_rules(rules, data):
        miss = compiled.measure(outputs)
        if not miss.is_met:
            sentences.append(f"{compiled.rule} is not met on the training rows: {miss}.")
    return sentences
