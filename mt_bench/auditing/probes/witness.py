"""Rows that show a violation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words, listed
from mt_bench.auditing.probes.checks import Checks
from mt_bench.auditing.target import AuditTarget
from mt_bench.schema.columns import Feature

_MOST_CELLS = 6  # that are quoted from a row


@dataclass(frozen=True)
class Witness:
    """Whole `rows` in the user's units, the model's `predictions` for them, and the `size` of the violation.

    If the first of them is one of the audited rows as it stands, `position` is its place among those.
    """

    rows: pd.DataFrame
    predictions: Array
    size: float
    position: int | None = None

    @classmethod
    def worst_of(cls, target: AuditTarget, checks: Checks) -> "Witness | None":
        if not checks.counted.any():
            return None
        excess = np.where(checks.counted, checks.excess, 0)
        block, check = np.unravel_index(excess.argmax(), excess.shape)
        slots = checks.stencil.terms[check]
        values = {position: numbers[[block]][:, slots] for position, numbers in checks.stencil.values.items()}
        rows = target.variants(checks.anchors[[block]], values)
        return cls(rows, checks.responses[block, slots], float(excess[block, check]))

    def in_words(self, features: Sequence[Feature], target: AuditTarget) -> str:
        """Each row is described by its `features`. Under a bound, which has none, it is by its first cells."""
        are_distinct = len({f"{output:.6g}" for output in self.predictions}) == len(set(self.predictions))
        digits = 6 if are_distinct else 17
        names = [target.schema[feature].name for feature in features] or target.schema.names
        sentences = []
        for number, output in enumerate(self.predictions):
            cells = [f"{name} = {_exact(self.rows[name].iloc[number])}" for name in names]
            if features:
                place = ", ".join(cells)
            elif number == 0 and self.position is not None:
                place = f"row {self.position} ({listed(cells, _MOST_CELLS)})"
            else:
                place = f"a mix of rows ({listed(cells, _MOST_CELLS)})"
            sentences.append(f"{place} gives {output:.{digits}g}")
        text = "; ".join(sentences)
        others = [f"{name} = {_exact(self.rows[name].iloc[0])}" for name in target.schema.names if name not in names]
        return f"{text}, with {listed(others, _MOST_CELLS)}" if others else text


def _exact(value: object) -> str:
    """A violation may be too narrow for the usual six digits."""
    if pd.isna(value):
        return "a gap"
    return f"{value + 0.0:.12g}" if isinstance(value, float) else in_words(value)


def larger(*witnesses: Witness | None) -> Witness | None:
    return max(filter(None, witnesses), key=lambda witness: witness.size, default=None)
