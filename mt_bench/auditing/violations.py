"""Predictor + constraints -> violation table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.auditing.subject import Subject
from mt_bench.constraints import DIDI, PopulationConstraint, Sampling, ShapeConstraint, Stencil
from mt_bench.errors import InputError, require_number

TOLERANCE = 1e-5  # times the standard deviation of the predictions: above float32 noise, below any real effect
_ROUNDING = 1e-13  # times the largest prediction: float64 noise, which is not counted at all
_CELLS_AT_ONCE = 4_000_000
VIOLATION_COLUMNS = ["avg_violation", "pct_violation", "max_violation"]


def audit(
    model: Any,
    X: Any,
    constraints: Any = None,
    *,
    y: Any = None,
    n_copies: int = 10,
    reference: Any = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Measure how far `model` breaks each constraint around the rows of X. One row is returned for each.

    `model` is anything with `predict_proba` or `predict`, or a function. An mt-bench model's own constraints
    are the default. Each row gets `n_copies` fresh probes per constraint, and all are compared with each other.
    `avg_violation` is the mean of max(0, violation) in label units, and `pct_violation` the share, from 0 to 1,
    above `tolerance`. A population constraint is one check, with its figure in `measure` and `value`;
    DIDI needs the labels `y`. `reference` is a table to take ranges and categories from.

    An audit samples: it can refute a guarantee, never prove one.

    >>> from mt_bench.constraints import Increasing
    >>> table = pd.DataFrame({"x": [0.0, 0.5, 1.0]})
    >>> float(audit(lambda rows: -rows["x"], table, [Increasing("x")]).pct_violation[0])
    1.0
    """
    require_number("n_copies", n_copies, 1, 1000, whole=True)
    subject = Subject(model, X, constraints, reference)
    outputs = subject.outputs(subject.table)
    found = []
    for constraint in subject.constraints:
        if isinstance(constraint, ShapeConstraint):
            figures = _audit_shape(subject, constraint, outputs, n_copies, random_state)
        else:
            assert isinstance(constraint, PopulationConstraint)
            figures = _audit_population(subject, constraint, outputs, y)
        found.append({"constraint": str(constraint), **figures})
    return pd.DataFrame(found, columns=["constraint", *VIOLATION_COLUMNS, "n_checks", "tolerance", "measure", "value"])


def summarise(table: pd.DataFrame) -> dict[str, float]:
    """An audit as flat metrics: the shape constraints pooled over all their checks, and the population measures."""
    is_shape = table["measure"].isna()
    summary = {str(name): float(value) for name, value in table[~is_shape].groupby("measure")["value"].max().items()}
    if (shapes := table[is_shape]).shape[0]:
        share = shapes["n_checks"] / max(shapes["n_checks"].sum(), 1)
        summary |= {name: float(shapes[name] @ share) for name in ("avg_violation", "pct_violation")}
        summary["max_violation"] = float(shapes["max_violation"].max())
    return summary


def worst_violations(
    model: Any,
    X: Any,
    constraints: Any = None,
    *,
    top: int = 5,
    n_copies: int = 10,
    reference: Any = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """The `top` largest violations that `audit` finds for each shape constraint, at most one for each row.

    `row` is a position in X, `points` lists the variants of that row that were compared, as {feature: value}
    in the user's units, and `predictions` lists the model's outputs there.
    """
    subject = Subject(model, X, constraints, reference)
    outputs = subject.outputs(subject.table)
    found = []
    for constraint in (c for c in subject.constraints if isinstance(c, ShapeConstraint)):
        tolerance = _tolerance(subject, constraint, outputs)
        worst: dict[int, tuple[Any, ...]] = {}
        for anchors, stencil, responses, excess in _probe(subject, constraint, n_copies, random_state):
            for at in np.argsort(-excess.max(axis=1))[:top]:
                slots, size = stencil.terms[excess[at].argmax()], float(excess[at].max())
                if size > max(tolerance, worst.get(anchors[at], (0.0,))[0]):
                    columns = {subject.schema.columns[position]: v[at, slots] for position, v in stencil.values.items()}
                    points = pd.DataFrame({column.name: column.to_values(v) for column, v in columns.items()})
                    worst[anchors[at]] = (size, points.to_dict("records"), responses[at, slots].tolist())
        ranked = sorted(worst.items(), key=lambda item: -item[1][0])[:top]
        found += [(str(constraint), int(row), *details) for row, details in ranked]
    return pd.DataFrame(found, columns=["constraint", "row", "violation", "points", "predictions"])


def _probe(
    subject: Subject, constraint: ShapeConstraint, n_copies: int, seed: int
) -> Iterator[tuple[Array, Stencil, Array, Array]]:
    """Yield (anchor numbers, stencil, responses, violations), a bounded number of anchors at a time."""
    sampling = Sampling(n_copies, "every", np.random.default_rng(seed))
    step = max(_CELLS_AT_ONCE // ((n_copies + 1) * max(n_copies, subject.rows.shape[1])), 1)
    for start in range(0, len(subject.rows), step):
        anchors = np.arange(start, min(start + step, len(subject.rows)))
        for stencil in constraint.compile(subject.rows[anchors], subject.schema, sampling):
            if len(stencil.terms):
                responses = subject.responses(anchors, stencil.values, logit=constraint.on_logit)
                excess = stencil.excess(responses)
                excess[excess <= _ROUNDING * np.abs(responses).max()] = 0.0
                yield anchors, stencil, responses, excess


def _tolerance(subject: Subject, constraint: ShapeConstraint, outputs: Array) -> float:
    if constraint.on_logit and subject.is_classifier:
        outputs = np.diff(np.log(np.maximum(outputs, 1e-300)), axis=1)
    return TOLERANCE * float(outputs[:, -1].std())


def _audit_shape(
    subject: Subject, constraint: ShapeConstraint, outputs: Array, n_copies: int, seed: int
) -> dict[str, Any]:
    tolerance, total, above, largest, checks = _tolerance(subject, constraint, outputs), 0.0, 0, 0.0, 0
    for _, stencil, _, excess in _probe(subject, constraint, n_copies, seed):
        total, largest = total + float(excess.sum()), max(largest, float(excess.max()))
        above, checks = above + int((excess > tolerance).sum()), checks + int(stencil.active.sum())
    figures = (total / max(checks, 1), above / max(checks, 1), largest)
    return {**dict(zip(VIOLATION_COLUMNS, figures, strict=True)), "n_checks": checks, "tolerance": tolerance}


def _audit_population(subject: Subject, constraint: PopulationConstraint, outputs: Array, y: Any) -> dict[str, Any]:
    labels = np.full(outputs.shape, np.nan)
    if y is not None and (known := ~pd.isna(np.asarray(y))).any():
        values = np.asarray(y)[known, None]
        labels[known] = values == np.asarray(subject.model.classes_) if subject.is_classifier else values
    elif isinstance(constraint, DIDI):
        raise InputError(f"{constraint} is measured against the labels of the same rows. Supply the target as well.")
    if subject.is_classifier and constraint.on_classes:
        outputs = np.eye(outputs.shape[1])[outputs.argmax(axis=1)]
    measure, value, excess = constraint.measure(
        constraint.compile(subject.rows, subject.schema, labels), outputs, labels
    )
    excess = excess if excess > 1e-9 else 0.0
    figures = dict(zip(VIOLATION_COLUMNS, (excess, float(excess > 0), excess), strict=True))
    return {**figures, "n_checks": 1, "tolerance": 1e-9, "measure": measure, "value": value}
