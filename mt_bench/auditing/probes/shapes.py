"""Probing a shape constraint around every row: the audit's figures, and the rows with the largest violations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.additivity import probe_interactions
from mt_bench.auditing.probes.checks import Checks, probe, tolerance_for
from mt_bench.auditing.probes.coverage import Sweep, plan_sweeps
from mt_bench.auditing.probes.witness import Witness, larger
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Interactions, ShapeConstraint


@dataclass
class _Tally:
    """What one sweep has found on one output."""

    tolerance: float
    total: float = 0.0
    largest: float = 0.0
    n_violated: int = 0
    n_checks: int = 0

    def add(self, checks: Checks) -> None:
        with np.errstate(over="ignore"):
            self.total += float(checks.excess.sum())
        self.largest = max(self.largest, float(checks.excess.max()))
        self.n_violated += int(checks.counted.sum())
        self.n_checks += int(checks.stencil.active.sum())


def probe_shape(
    views: list[AuditTarget], parts: Sequence[ShapeConstraint], outputs: Array, n_copies: int, seed: int
) -> tuple[dict[str, Any], Witness | None]:
    """The audit's figures, and the worst violation, of a constraint that is probed as these `parts`.

    `views` has the target once for each output that is bound.
    """
    tallies = []
    witness = None
    for view, sweep in product(views, _sweeps(views[0], parts)):
        predictions = view.single(outputs, sweep.constraint)
        tally = _Tally(tolerance_for(predictions))
        for checks in _checks(view, sweep, predictions, n_copies, seed):
            tally.add(checks)
            witness = larger(witness, Witness.worst_of(view, checks))
        tallies.append(tally)
    tallies = tallies or [_Tally(tolerance_for(views[0].single(outputs)))]
    # The worst sweep counts, as a mean over all of them would let one that finds nothing dilute the others.
    figures = {
        "avg_violation": max(tally.total / max(tally.n_checks, 1) for tally in tallies),
        "pct_violation": max(tally.n_violated / max(tally.n_checks, 1) for tally in tallies),
        "max_violation": max(tally.largest for tally in tallies),
        "n_checks": tallies[0].n_checks or max(tally.n_checks for tally in tallies),
        "tolerance": max(tally.tolerance for tally in tallies),
    }
    return figures, witness


def _sweeps(target: AuditTarget, parts: Sequence[ShapeConstraint]) -> list[Sweep]:
    return [sweep for part in parts for sweep in plan_sweeps(target, part)]


def _checks(view: AuditTarget, sweep: Sweep, predictions: Array, n_copies: int, seed: int) -> Iterator[Checks]:
    if isinstance(sweep.constraint, Interactions):
        return probe_interactions(view, sweep.constraint, predictions, n_copies, seed)
    return probe(view, sweep, predictions, n_copies, seed)


@dataclass(frozen=True)
class RowViolation:
    """The largest violation around one row. The fields are columns of `worst_violations`."""

    row: int
    violation: float
    points: list[dict[Any, Any]]
    predictions: list[float]
    output: str | None


def worst_rows(
    views: list[AuditTarget], parts: Sequence[ShapeConstraint], outputs: Array, n_copies: int, seed: int, top: int
) -> list[RowViolation]:
    """The `top` rows under the probes of `probe_shape`, from the worst."""
    by_row: dict[int, RowViolation] = {}
    for view, sweep in product(views, _sweeps(views[0], parts)):
        predictions = view.single(outputs, sweep.constraint)
        for checks in _checks(view, sweep, predictions, n_copies, seed):
            _keep_worst(by_row, view, checks, top)
    return sorted(by_row.values(), key=lambda worst: -worst.violation)[:top]


def _keep_worst(by_row: dict[int, RowViolation], view: AuditTarget, checks: Checks, top: int) -> None:
    excess = np.where(checks.counted, checks.excess, 0.0)
    output = view.output_names[view.output] if view.output_names else None
    for block in np.argsort(-excess.max(axis=1))[:top]:
        row = int(checks.anchors[block])
        size = float(excess[block].max())
        if size <= (by_row[row].violation if row in by_row else 0.0):
            continue
        slots = checks.stencil.terms[excess[block].argmax()]
        cells = {}
        for position, values in checks.stencil.values.items():
            column = view.schema.columns[position]
            cells[column.name] = column.to_values(values[block, slots])
        points = pd.DataFrame(cells).to_dict("records")
        by_row[row] = RowViolation(row, size, points, checks.responses[block, slots].tolist(), output)
