"""Measuring a population constraint on the rows of an audit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.outliers import cores
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.constraints import DIDI, PopulationConstraint
from mt_bench.errors import InputError
from mt_bench.estimators.fit_metadata import as_protected, checked_weights
from mt_bench.models.fitted import checked_exposure
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.columns import Schema

_STRAY_JUMP, _CORE_SHARE = 4.0, 0.95  # strict, so that a merely long tail is measured as it is in training


@dataclass(frozen=True)
class Population:
    """What `audit` is told about its rows, beside their features."""

    y: Any
    protected: Any
    sample_weight: Any
    exposure: Any
    threshold: float | None = None  # in place of the model's


def measure_population(
    subject: AuditTarget, constraint: PopulationConstraint, outputs: Array, population: Population
) -> tuple[str, float, float, int]:
    """The figure's name and value, the excess, and how many stray rows were left out because they flattered it."""
    if not subject.is_classifier:
        outputs = subject.bound(outputs)
    labels = _labels(subject, constraint, population.y, outputs.shape)
    weights = checked_weights(population.sample_weight, len(outputs))
    if population.exposure is not None:
        exposure = checked_exposure(population.exposure, not subject.is_classifier, len(outputs))
        labels = labels / exposure[:, None]
        weights = weights * exposure
    if subject.is_classifier and constraint.on_classes:
        threshold = threshold_of(subject.model, population.threshold)
        outputs = np.eye(outputs.shape[1])[predicted_classes(outputs, threshold)]
    rows, schema = _with_own_groups(subject, constraint, population.protected)
    constraint = constraint.resolve(schema)
    subsets = [np.ones(len(outputs), bool)]
    found = []
    if isinstance(constraint, DIDI):
        numeric = [schema.position(f) for f in constraint.features if schema[f].kind in ("number", "date")]
        is_skewed = subject.is_classifier or getattr(getattr(subject.model, "objective_", None), "has_log_link", False)
        subsets += _cores([] if is_skewed else [labels[:, 0], outputs[:, 0]], list(rows[:, numeric].T), labels)
    for subset in subsets:
        kept = subset & (weights > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            totals = constraint.compile_weighted(rows[kept], schema, labels[kept], weights[kept])
            name, value, excess = constraint.measure(totals, outputs[kept], labels[kept])
        if math.isnan(value):
            raise InputError(f"The labels or predictions are too large to measure {constraint}. Check their extremes.")
        found.append((name, value, excess, int((~subset).sum())))
    return max(found, key=lambda figures: figures[2])


def _labels(subject: AuditTarget, constraint: PopulationConstraint, y: Any, shape: tuple[int, ...]) -> Array:
    """In the `shape` of the outputs, with a column for each class, and NaN where a row has none."""
    labels = np.full(shape, np.nan)
    if y is None or pd.isna(np.asarray(y)).all():
        if isinstance(constraint, DIDI):
            raise InputError(
                f"{constraint} is measured against the labels of the same rows. Supply the target as well."
            )
        return labels
    values = np.asarray(y)
    if subject.has_separate_outputs:
        if values.shape != (shape[0], len(subject.output_names)):
            raise InputError(
                f"{constraint} is measured against each output's own labels, and this model has "
                f"{len(subject.output_names)} outputs. In Python, give y a column for each."
            )
        values = values[:, subject.output]
    is_known = ~pd.isna(values)
    known = values[is_known, None]
    labels[is_known] = known == np.asarray(subject.model.classes_) if subject.is_classifier else known
    if np.isinf(labels).any():
        raise InputError("The target contains infinity. Replace that value, or leave it blank.")
    return labels


def _with_own_groups(subject: AuditTarget, constraint: PopulationConstraint, protected: Any) -> tuple[Array, Schema]:
    """The rows and their columns, with those that the constraint names beside the model's.

    DIDI's categories are coded afresh, as the model's schema would merge those that it lacks.
    """
    rows, schema, table = subject.rows_with_gaps.copy(), subject.schema, subject.table
    absent = [name for name in constraint.features if name not in schema.names]
    beside = table if protected is None or 0 in np.shape(protected) else as_protected(protected, absent, len(table))
    for source in (beside, table):
        if names := [name for name in absent if name in source.columns and name not in schema.names]:
            own = Schema.infer(source[names], names)
            rows, schema = np.column_stack([rows, own.to_rows(source)]), schema.beside(own)
    if lacking := [name for name in absent if isinstance(name, str) and name not in schema.names]:
        raise InputError(f"{constraint} needs the column {lacking[0]!r}. Add it to the table, or pass it as protected.")
    for position in map(schema.position, constraint.features if isinstance(constraint, DIDI) else ()):
        if position < len(subject.schema.columns) and (column := schema.columns[position]).categories:
            rows[:, position] = Schema.infer(groups := table[[column.name]], [0]).to_rows(groups)[:, 0]
    return rows, schema


def _cores(amounts: list[Array], groupings: list[Array], labels: Array) -> list[Array]:
    """The rows without stray labels, without stray predictions, without a stray group of one, and without any."""
    found = [core for values in amounts for core in cores(values, _STRAY_JUMP, _CORE_SHARE)]
    found += [core for groups in groupings if len(np.unique(groups)) > 2 for core in cores(groups, _STRAY_JUMP, 1.0)]
    if len(found) > 1:
        found.append(np.all(found, axis=0))
    return [core for core in found if not np.isnan(labels[core, 0]).all()]
