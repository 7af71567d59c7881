"""Probing a Bounded constraint: at the rows, at mixes of them, and at the corners of their ranges."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.checks import tolerance_for
from mt_bench.auditing.probes.witness import Witness
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Bounded


def probe_bounds(
    views: list[AuditTarget], constraint: Bounded, outputs: Array, n_copies: int, seed: int
) -> tuple[dict[str, Any], Witness | None]:
    """The audit's figures, and the worst violation. `views` has the target once for each output that is bound."""
    target = views[0]
    target.require_one_output(outputs)
    rng = np.random.default_rng(seed)
    mixes = [target.mixed(_picks(target, rng, to_corners=number % 2 == 1)).table for number in range(n_copies)]
    tables = [target.table, *mixes]
    probed = np.concatenate([outputs, *map(target.outputs, mixes)])
    values = np.array([view.single(probed) for view in views])
    values = values.reshape(len(views), len(tables), len(outputs))

    low, high = constraint.ends
    excess = np.maximum(np.maximum(low - values, values - high), 0)
    excess[excess <= target.rounding * np.abs(values)] = 0
    tolerance = tolerance_for(views[len(views) // 2].single(outputs))
    figures = {
        "avg_violation": float(excess.mean()),
        "pct_violation": float((excess > tolerance).mean()),
        "max_violation": float(excess.max()),
        "n_checks": values.size,
        "tolerance": tolerance,
    }
    return figures, _witness(tables, values, excess, tolerance)


def _witness(tables: list[pd.DataFrame], values: Array, excess: Array, tolerance: float) -> Witness | None:
    """The worst of the real rows, which are the first table, and then a mix of rows if one is worse.

    `values` and `excess` are by output, table and row.
    """
    worst_real = np.unravel_index(excess[:, :1].argmax(), excess[:, :1].shape)
    worst = np.unravel_index(excess.argmax(), excess.shape)
    if excess[worst] <= tolerance:
        return None
    is_real = excess[worst_real] > tolerance
    places = [worst_real] if is_real else []
    if excess[worst] > excess[worst_real]:
        places.append(worst)
    rows = pd.concat([tables[table].iloc[[row]] for _, table, row in places], ignore_index=True)
    predictions = np.array([values[place] for place in places])
    return Witness(rows, predictions, float(excess[worst]), int(worst_real[2]) if is_real else None)


def _picks(target: AuditTarget, rng: np.random.Generator, *, to_corners: bool) -> Array:
    """Each row with some of its cells from other rows: any, or those that hold a column's least and greatest value."""
    rows = target.rows
    donors = rng.integers(len(rows), size=rows.shape)
    if to_corners:
        is_number = [column.kind != "category" for column in target.schema.columns]
        extremes = np.where(rng.random(rows.shape) < 0.5, rows.argmin(axis=0), rows.argmax(axis=0))
        donors = np.where(is_number, extremes, donors)
    is_replaced = rng.random(rows.shape) < rng.random((len(rows), 1))
    return np.where(is_replaced, donors, np.arange(len(rows))[:, None])
