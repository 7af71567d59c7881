"""Auditing a Bounded constraint: at the rows, at mixes of them, and at the corners of their ranges."""

from typing import Any

import numpy as np

from mt_bench.arrays import Array
from mt_bench.auditing.probing import tolerance_for
from mt_bench.auditing.subject import Subject
from mt_bench.auditing.witness import Witness
from mt_bench.constraints import Bounded


def audit_bounds(
    subject: Subject, constraint: Bounded, outputs: Array, n_copies: int, seed: int
) -> tuple[dict[str, Any], Witness | None]:
    subject.require_one(outputs)
    rng, (low, high) = np.random.default_rng(seed), constraint.ends
    tables = [subject.table, *(subject.mixed(_picks(subject, copy % 2, rng)).table for copy in range(n_copies))]
    probed = np.concatenate([outputs, *map(subject.outputs, tables[1:])])
    values = np.concatenate([view.single(probed, logit=False) for view in subject.each_output()])
    excess = np.maximum(np.maximum(low - values, values - high), 0)
    excess[excess <= subject.rounding * np.abs(values)] = 0
    tolerance, worst = tolerance_for(subject.single(outputs, logit=False)), int(excess.argmax())
    figures = {
        "avg_violation": excess.mean(),
        "pct_violation": (excess > tolerance).mean(),
        "max_violation": excess.max(),
    }
    table, row = divmod(worst % len(probed), len(outputs))
    witness = (
        Witness(tables[table].iloc[[row]], values[[worst]], float(excess[worst])) if excess[worst] > tolerance else None
    )
    return {name: float(value) for name, value in figures.items()} | {
        "n_checks": len(values),
        "tolerance": tolerance,
    }, witness


def _picks(subject: Subject, to_ends: int, rng: np.random.Generator) -> Array:
    """Each row with some of its cells from other rows: any, or those that hold a column's least and greatest value."""
    rows = subject.rows
    others, is_number = rng.integers(len(rows), size=rows.shape), [c.kind != "category" for c in subject.schema.columns]
    if to_ends:
        others = np.where(
            is_number, np.where(rng.random(rows.shape) < 0.5, rows.argmin(axis=0), rows.argmax(axis=0)), others
        )
    return np.where(rng.random(rows.shape) < rng.random((len(rows), 1)), others, np.arange(len(rows))[:, None])
