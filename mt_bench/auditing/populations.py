"""Measuring a population constraint on the rows of an audit."""

import math
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.auditing.strays import cores
from mt_bench.auditing.subject import Subject
from mt_bench.constraints import DIDI, PopulationConstraint
from mt_bench.errors import InputError
from mt_bench.schema.columns import Schema

_STRAY_JUMP, _CORE_SHARE = 4.0, 0.95  # strict, so that a merely long tail is measured as it is in training


def measure_population(
    subject: Subject, constraint: PopulationConstraint, outputs: Array, y: Any
) -> tuple[str, float, float, int]:
    """The figure's name and value, the excess, and how many stray rows were left out because they flattered it."""
    labels = np.full(outputs.shape, np.nan)
    if y is not None and (known := ~pd.isna(np.asarray(y))).any():
        values = np.asarray(y)[known, None]
        labels[known] = values == np.asarray(subject.model.classes_) if subject.is_classifier else values
    elif isinstance(constraint, DIDI):
        raise InputError(f"{constraint} is measured against the labels of the same rows. Supply the target as well.")
    if np.isinf(labels).any():
        raise InputError("The target contains infinity. Replace that value, or leave it blank.")
    if subject.is_classifier and constraint.on_classes:
        outputs = np.eye(outputs.shape[1])[outputs.argmax(axis=1)]
    rows, subsets = subject.rows_with_gaps, [np.ones(len(outputs), bool)]
    if isinstance(constraint, DIDI):
        rows, subsets = _with_own_groups(subject, constraint), subsets + _cores(subject, constraint, outputs, labels)
    found = []
    for kept in subsets:
        with np.errstate(over="ignore", invalid="ignore"):
            totals = constraint.compile(rows[kept], subject.schema, labels[kept])
            name, value, excess = constraint.measure(totals, outputs[kept], labels[kept])
        if math.isnan(value):
            raise InputError(f"The labels or predictions are too large to measure {constraint}. Check their extremes.")
        found.append((name, value, excess, int((~kept).sum())))
    return max(found, key=lambda figures: figures[2])


def _with_own_groups(subject: Subject, constraint: DIDI) -> Array:
    """The rows, with the protected categories coded afresh. The model's schema would merge those that it lacks."""
    position, rows = subject.schema.position(constraint.protected), subject.rows_with_gaps.copy()
    column = subject.schema.columns[position]
    if column.kind in ("category", "ordinal"):
        groups = subject.table[[column.name]]
        rows[:, position] = Schema.infer(groups, [0]).to_rows(groups)[:, 0]
    return rows


def _cores(subject: Subject, constraint: DIDI, outputs: Array, labels: Array) -> list[Array]:
    """The rows without stray labels, without stray predictions, without a stray group of one, and without any."""
    columns = [] if subject.is_classifier else [labels[:, 0], outputs[:, 0]]
    found = [core for values in columns for core in cores(values, _STRAY_JUMP, _CORE_SHARE)]
    position = subject.schema.position(constraint.protected)
    if subject.schema.columns[position].kind in ("number", "date"):
        groups = subject.rows_with_gaps[:, position]
        if len(np.unique(groups)) > 2:
            found += cores(groups, _STRAY_JUMP, 1.0)
    if len(found) > 1:
        found.append(np.all(found, axis=0))
    return [core for core in found if not np.isnan(labels[core, 0]).all()]
