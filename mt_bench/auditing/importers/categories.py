"""Matching cells with another library's categories.

Those libraries compare text exactly, so "North", "north" and "north " are three categories. A file has no types,
though, so text also matches the number or the boolean that it spells.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError

_BOOLEANS = {"true": True, "false": False}


def typed_value(cell: Hashable) -> Hashable:
    """The number or the boolean that a text spells. Anything else stays as it is."""
    if not isinstance(cell, str):
        return cell
    for parse in (int, float):
        with suppress(ValueError):
            return parse(cell)
    return _BOOLEANS.get(cell.strip().lower(), cell)


def category_codes(cells: pd.Series, known: Sequence[Any]) -> Array:
    """Each cell's place in `known`, and NaN if it has none."""
    exact = {category: code for code, category in enumerate(known)}
    by_value = defaultdict(list)
    for category in known:
        by_value[typed_value(category)].append(category)

    def code_of(cell: Any) -> float:
        if cell in exact:
            return exact[cell]
        alike = by_value.get(typed_value(cell), [])
        if isinstance(cell, str):
            alike = [category for category in alike if not isinstance(category, str)]
        if len(alike) > 1:
            raise InputError(
                f"{cell!r} in the column {cells.name!r} may be the model's category {alike[0]!r} or {alike[1]!r}. "
                "Store that column as text, spelled as in training."
            )
        return exact[alike[0]] if alike else np.nan

    places, distinct = pd.factorize(cells)
    codes = np.array([*map(code_of, distinct), np.nan], float)  # a gap's place is -1
    return np.asarray(codes[places])
