"""Measuring a population constraint on the rows of an audit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.fairness import favourable_position
from mt_bench.auditing.probes.outliers import cores
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.constraints import DIDI, FairnessConstraint, GeDI, PopulationConstraint
from mt_bench.errors import InputError
from mt_bench.estimators.fit_metadata import as_protected, checked_weights
from mt_bench.models.fitted import checked_exposure
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema

# These are strict, so that a merely long tail is measured as it is in training.
_STRAY_JUMP = 4.0
_CORE_SHARE = 0.95


@dataclass(frozen=True)
class Population:
    """What `audit` is told about its rows, beside their features."""

    y: Any
    protected: Any
    sample_weight: Any
    exposure: Any
    threshold: float | None = None  # in place of the model's


@dataclass(frozen=True)
class Measurement:
    """A population constraint's figure. `n_strays` rows were left out, because their extreme values lowered it."""

    name: str
    value: float
    excess: float
    n_strays: int
    remarks: list[str]


def measure_population(
    target: AuditTarget, constraint: PopulationConstraint, outputs: Array, population: Population
) -> Measurement:
    """The worst figure, on all rows or on those that are left without strays."""
    if not target.is_classifier:
        outputs = target.narrowed(outputs)
    labels = _labels(target, constraint, population.y, outputs.shape)
    weights = checked_weights(population.sample_weight, len(outputs))
    if population.exposure is not None:
        exposure = checked_exposure(population.exposure, not target.is_classifier, len(outputs))
        labels = labels / exposure[:, None]
        weights = weights * exposure
    if target.is_classifier and constraint.on_classes and not target.predictor.randomises:
        threshold = threshold_of(target.predictor, population.threshold)
        outputs = np.eye(outputs.shape[1])[predicted_classes(outputs, threshold)]
    rows, schema = _with_protected_columns(target, constraint, population.protected)
    constraint = constraint.resolve(schema).favouring(_favourable_position(target))

    if isinstance(constraint, DIDI) and not _was_trained_for(target, constraint):
        constraint.require_groups(rows, schema)
    remarks = []
    if isinstance(constraint, FairnessConstraint):
        remarks = constraint.remarks(rows[weights > 0], schema, labels[weights > 0])

    subsets = [np.ones(len(outputs), bool)]
    if isinstance(constraint, DIDI | GeDI):  # whose figures are relative to the labels
        numeric = [schema.position(name) for name in constraint.features if schema[name].kind in ("number", "date")]
        is_skewed = target.is_classifier or target.predictor.has_log_link
        amounts = [] if is_skewed else [labels[:, 0], outputs[:, 0]]
        subsets += _without_strays(amounts, list(rows[:, numeric].T), labels)

    measurements = []
    for subset in subsets:
        kept = subset & (weights > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            totals = constraint.compile_weighted(rows[kept], schema, labels[kept], weights[kept])
            name, value, excess = constraint.measure(totals, outputs[kept], labels[kept])
        if math.isnan(value):
            raise InputError(f"The labels or predictions are too large to measure {constraint}. Check their extremes.")
        measurements.append(Measurement(name, value, excess, n_strays=int((~subset).sum()), remarks=remarks))
    return max(measurements, key=lambda measurement: measurement.excess)


def _was_trained_for(target: AuditTarget, constraint: DIDI) -> bool:
    """Whether the model has a DIDI on the same columns, whose values are then known to be groups."""
    own = target.predictor.constraints or ()
    return any(isinstance(other, DIDI) and other.features == constraint.features for other in own)


def _favourable_position(target: AuditTarget) -> int | None:
    return favourable_position(target.predictor.classes.tolist(), target.predictor.favourable, threshold=None)


def _labels(target: AuditTarget, constraint: PopulationConstraint, y: Any, shape: tuple[int, ...]) -> Array:
    """In the `shape` of the outputs, with a column for each class, and NaN where a row has none."""
    labels = np.full(shape, np.nan)
    if y is None or pd.isna(np.asarray(y)).all():
        if isinstance(constraint, FairnessConstraint):
            raise InputError(
                f"{constraint} is measured against the labels of the same rows. Supply the target as well."
            )
        return labels
    values = np.asarray(y)
    if target.has_separate_outputs:
        if values.shape != (shape[0], len(target.output_names)):
            raise InputError(
                f"{constraint} is measured against each output's own labels, and this model has "
                f"{len(target.output_names)} outputs. In Python, give y a column for each."
            )
        values = values[:, target.output]
    is_known = ~pd.isna(values)
    known = values[is_known, None]
    labels[is_known] = (known == target.predictor.classes) if target.is_classifier else known
    if np.isinf(labels).any():
        raise InputError("The target contains infinity. Replace that value, or leave it blank.")
    return labels


def _with_protected_columns(
    target: AuditTarget, constraint: PopulationConstraint, protected: Any
) -> tuple[Array, Schema]:
    """The rows and their schema, with any columns that the constraint names and the model does not see.

    A fairness constraint's categories are coded afresh, as the model's schema would merge those that it lacks.
    """
    rows = target.rows_with_gaps.copy()
    schema = target.schema
    absent = [name for name in constraint.features if name not in schema.names]
    sources = [target.table]
    if protected is not None and 0 not in np.shape(protected):
        sources.insert(0, as_protected(protected, absent, len(rows)))
    for source in sources:
        names = [name for name in absent if name in source.columns and name not in schema.names]
        if names:
            added = Schema.infer(source[names])
            rows = np.column_stack([rows, added.to_rows(source)])
            schema = schema.beside(added)
    lacking = [name for name in absent if isinstance(name, str) and name not in schema.names]
    if lacking:
        raise InputError(f"{constraint} needs the column {lacking[0]!r}. Add it to the table, or pass it as protected.")

    if isinstance(constraint, FairnessConstraint) and not isinstance(constraint, GeDI):  # GeDI needs their order
        for position in map(schema.position, constraint.features):
            column = schema.columns[position]
            if position < len(target.schema.columns) and column.categories:
                groups = target.table[[column.name]]
                rows[:, position] = Schema.infer(groups, [0]).to_rows(groups)[:, 0]
    return rows, schema


def _without_strays(amounts: list[Array], groupings: list[Array], labels: Array) -> list[Array]:
    """Masks of the rows without stray labels, without stray predictions, without a stray group of one, and of all."""
    subsets = []
    for values in amounts:
        subsets += cores(values, _STRAY_JUMP, _CORE_SHARE)
    for groups in groupings:
        if len(np.unique(groups)) > 2:
            subsets += cores(groups, _STRAY_JUMP, 1.0)
    if len(subsets) > 1:
        subsets.append(np.all(subsets, axis=0))
    return [subset for subset in subsets if not np.isnan(labels[subset, 0]).all()]
