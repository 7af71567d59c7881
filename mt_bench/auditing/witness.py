"""Rows that show a violation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.auditing.probing import Checks
from mt_bench.auditing.subject import Subject
from mt_bench.words import in_words


@dataclass(frozen=True)
class Witness:
    """Whole `rows` in the user's units, the model's `predictions` for them, and the `size` of the violation."""

    rows: pd.DataFrame
    predictions: Array
    size: float

    @classmethod
    def worst_of(cls, subject: Subject, checks: Checks) -> "Witness | None":
        if not checks.counted.any():
            return None
        at, check = np.unravel_index(np.where(checks.counted, checks.excess, 0).argmax(), checks.excess.shape)
        slots = checks.stencil.terms[check]
        values = {position: own[[at]][:, slots] for position, own in checks.stencil.values.items()}
        return cls(
            subject.variants(checks.anchors[[at]], values), checks.responses[at, slots], float(checks.excess[at, check])
        )

    def in_words(self, features: tuple[object, ...], subject: Subject) -> str:
        names = [subject.schema[feature].name for feature in features]  # type: ignore[index]
        digits = 6 if len({f"{own:.6g}" for own in self.predictions}) == len(set(self.predictions)) else 17
        places = [
            ", ".join(f"{name} = {_exact(self.rows[name].iloc[at])}" for name in names) for at in range(len(self.rows))
        ]
        return "; ".join(
            f"{place or 'a row'} gives {own:.{digits}g}" for place, own in zip(places, self.predictions, strict=True)
        )


def _exact(value: object) -> str:
    """A violation may be too narrow for the usual six digits."""
    return f"{value + 0.0:.12g}" if isinstance(value, float) else in_words(value)


def larger(*witnesses: Witness | None) -> Witness | None:
    return max(filter(None, witnesses), key=lambda witness: witness.size, default=None)
