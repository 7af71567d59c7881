"""Noticing a number that is likely a code, such as -9 among counts or 999 among ages."""

import re
import shlex

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema

_MOST_CODES, _LEAST_OTHERS, _LEAST_ROWS = 3, 5, 3


def likely_codes(values: Array) -> list[float]:
    """A few repeated whole numbers that stand apart: below a column that is never negative, or 9s far above it."""
    distinct, counts = np.unique(values, return_counts=True)
    is_low = distinct < 0
    is_high = np.array([value >= 95 and bool(re.fullmatch(r"9+[5-9]|9{2,}0", f"{value:.15g}")) for value in distinct])
    if len(distinct) <= _LEAST_OTHERS or (is_other := ~is_low & ~is_high).sum() < _LEAST_OTHERS:
        return []
    others, found = distinct[is_other], []
    if 0 < is_low.sum() <= _MOST_CODES and (distinct[is_low] % 1 == 0).all() and counts[is_low].sum() >= _LEAST_ROWS:
        # A -1 may just be the lowest step of a scale, unless it stands clear of the next or is far commoner.
        clear = others[0] - distinct[is_low][-1] > 1.5 * np.median(np.diff(others[:_LEAST_OTHERS]))
        if clear or counts[is_low].max() > 3 * counts[is_other][:_LEAST_OTHERS].max():
            found += distinct[is_low].tolist()
    is_high &= distinct > 1.5 * others[-1]
    if 0 < is_high.sum() <= _MOST_CODES and counts[is_high].sum() >= _LEAST_ROWS:
        found += distinct[is_high].tolist()
    return found


def likely_code_notes(schema: Schema, rows: Array) -> list[str]:
    """One note for all the columns that seem to hold codes which were not declared."""
    found = {}
    for at, column in enumerate(schema.columns):
        if column.kind == "number" and (codes := likely_codes(rows[~column.is_off_scale(rows[:, at]), at])):
            found[column.name] = ",".join(f"{code:.15g}" for code in codes)
    if not found:
        return []
    listed = "; ".join(f"{codes} in {name!r}" for name, codes in found.items())
    name, first = next(iter(found.items()))
    everywhere = ", with * for every column" * (len(found) > 3)
    return [
        f"These values look like codes, but were read as numbers: {listed}. "
        f"If they are codes, say so as in --special {shlex.quote(f'{name}={first}')}{everywhere}."
    ]
