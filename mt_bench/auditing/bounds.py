"""Auditing a Bounded constraint: at the rows, at mixes of them, and at the corners of their ranges."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.probing import tolerance_for
from mt_bench.auditing.subject import Subject
from mt_bench.constraints import Bounded


def audit_bounds(
    subject: Subject, constraint: Bounded, outputs: np.ndarray, n_copies: int, seed: int
) -> dict[str, Any]:
    subject.require_one(outputs)
    rng, (low, high) = np.random.default_rng(seed), constraint.ends
    probed = np.concatenate(
        [outputs, *(subject.outputs(_variants(subject, copy % 2, rng)) for copy in range(n_copies))]
    )
    values = np.concatenate([view.single(probed, logit=False) for view in subject.each_output()])
    excess = np.maximum(np.maximum(low - values, values - high), 0)
    excess[excess <= subject.rounding * np.abs(values)] = 0
    tolerance = tolerance_for(subject.single(outputs, logit=False))
    figures = {
        "avg_violation": excess.mean(),
        "pct_violation": (excess > tolerance).mean(),
        "max_violation": excess.max(),
    }
    return {name: float(value) for name, value in figures.items()} | {"n_checks": len(values), "tolerance": tolerance}


def _variants(subject: Subject, to_ends: int, rng: np.random.Generator) -> pd.DataFrame:
    """Each row with some of its cells from other rows: any, or those that hold a column's least and greatest value."""
    table, own = subject.table.reset_index(drop=True), np.arange(len(subject.table))
    share, columns = rng.random(len(own)), {}
    for position, column in enumerate(subject.schema.columns):
        others, values = rng.permutation(own), subject.rows[:, position]
        if to_ends and column.kind != "category":
            others = rng.choice([values.argmin(), values.argmax()], len(own))
        columns[column.name] = (
            table[column.name].iloc[np.where(rng.random(len(own)) < share, others, own)].set_axis(own)
        )
    return pd.DataFrame({name: columns.get(name, cells) for name, cells in table.items()})
