"""Noticing a number that is likely a code, such as -9 among counts or 999 among ages."""

import re
import shlex

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema

_MOST_CODES = 3  # at one end of a column
_FEWEST_ORDINARY_VALUES = 5
_FEWEST_CODED_ROWS = 3
_NINES = re.compile(r"9+[5-9]|9{2,}0")  # such as 98, 999 and 9990


def likely_codes(values: Array) -> list[float]:
    """A few repeated whole numbers that stand apart: below a column that is never negative, or 9s far above it."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEWEST_ORDINARY_VALUES:
        return []
    is_negative = distinct < 0
    is_nines = np.array([value >= 95 and bool(_NINES.fullmatch(f"{value:.15g}")) for value in distinct])
    is_ordinary = ~is_negative & ~is_nines
    ordinary = distinct[is_ordinary]
    if len(ordinary) < _FEWEST_ORDINARY_VALUES:
        return []

    codes = []
    negative = distinct[is_negative]
    if _are_few_and_repeated(counts[is_negative]) and (negative % 1 == 0).all():
        # A -1 may just be the lowest step of a scale, unless it stands clear of the next or is far commoner.
        usual_step = np.median(np.diff(ordinary[:_FEWEST_ORDINARY_VALUES]))
        stands_clear = ordinary[0] - negative[-1] > 1.5 * usual_step
        is_far_commoner = counts[is_negative].max() > 3 * counts[is_ordinary][:_FEWEST_ORDINARY_VALUES].max()
        if stands_clear or is_far_commoner:
            codes += negative.tolist()
    is_far_above = is_nines & (distinct > 1.5 * ordinary[-1])
    if _are_few_and_repeated(counts[is_far_above]):
        codes += distinct[is_far_above].tolist()
    return codes


def _are_few_and_repeated(counts: Array) -> bool:
    return bool(len(counts) <= _MOST_CODES and counts.sum() >= _FEWEST_CODED_ROWS)


def likely_code_notes(schema: Schema, rows: Array) -> list[str]:
    """One note for all the columns that seem to hold codes which were not declared."""
    codes_by_column = {}
    for column, values in zip(schema.columns, rows.T, strict=True):
        if column.kind != "number":
            continue
        codes = likely_codes(values[~column.is_off_scale(values)])
        if codes:
            codes_by_column[column.name] = ",".join(f"{code:.15g}" for code in codes)
    if not codes_by_column:
        return []
    listed = "; ".join(f"{codes} in {name!r}" for name, codes in codes_by_column.items())
    first_name, first_codes = next(iter(codes_by_column.items()))
    example = shlex.quote(f"{first_name}={first_codes}")
    if len(codes_by_column) > 3:
        example += ", with * for every column"
    return [
        f"These values look like codes, but were read as numbers: {listed}. "
        f"If they are codes, say so as in --special {example}."
    ]
