"""Rows that show a violation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words, listed
from mt_bench.auditing.probing import Checks
from mt_bench.auditing.target import AuditTarget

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
    def worst_of(cls, subject: AuditTarget, checks: Checks) -> "Witness | None":
        if not checks.counted.any():
            return None
        at, check = np.unravel_index(np.where(checks.counted, checks.excess, 0).argmax(), checks.excess.shape)
        slots = checks.stencil.terms[check]
        values = {position: own[[at]][:, slots] for position, own in checks.stencil.values.items()}
        return cls(
            subject.variants(checks.anchors[[at]], values), checks.responses[at, slots], float(checks.excess[at, check])
        )

    def in_words(self, features: tuple[object, ...], subject: AuditTarget) -> str:
        """Each row is told by its `features`. Under a bound, which has none, it is told by its first cells."""
        are_distinct = len({f"{output:.6g}" for output in self.predictions}) == len(set(self.predictions))
        digits = 6 if are_distinct else 17
        names = [subject.schema[feature].name for feature in features]  # type: ignore[index]
        sentences = []
        for at, output in enumerate(self.predictions):
            cells = [f"{name} = {_exact(self.rows[name].iloc[at])}" for name in names or subject.schema.names]
            if features:
                place = ", ".join(cells)
            elif at == 0 and self.position is not None:
                place = f"row {self.position} ({listed(cells, _MOST_CELLS)})"
            else:
                place = f"a mix of rows ({listed(cells, _MOST_CELLS)})"
            sentences.append(f"{place} gives {output:.{digits}g}")
        return "; ".join(sentences)


def _exact(value: object) -> str:
    """A violation may be too narrow for the usual six digits."""
    if pd.isna(value):
        return "a gap"
    return f"{value + 0.0:.12g}" if isinstance(value, float) else in_words(value)


def larger(*witnesses: Witness | None) -> Witness | None:
    return max(filter(None, witnesses), key=lambda witness: witness.size, default=None)
