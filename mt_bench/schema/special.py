"""Numbers that are not quantities, such as -9 for "no record"."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError

EVERY_COLUMN = "*"
_FORMS = "Give codes such as -7,-8, a range of real values such as 0..7 or 0.., or both."


@dataclass(frozen=True)
class Special:
    """A column's `codes`, and the range from `low` to `high` outside which every value is a code."""

    codes: tuple[float, ...] = ()
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def parse(cls, given: Any, column: object) -> "Special":
        """From a number, text such as "-7,-8" or "0..7", or a list of those.

        >>> Special.parse("-9, 0..7", "grade").holds(np.array([-9.0, 3.0, 8.0])).tolist()
        [True, False, True]
        """
        if isinstance(given, Special):
            return given
        items = given if np.iterable(given) and not isinstance(given, str | Mapping) else [given]
        words = [word.strip() for item in items for word in str(item).replace("−", "-").split(",")]
        special = cls()
        try:
            for word in words:
                special |= cls._of_word(word)
        except ValueError:
            raise InputError(f"Cannot read the special values {given!r} of {column!r}. {_FORMS}") from None
        if special == cls() or special.low > special.high:
            raise InputError(f"The special values {given!r} of {column!r} name no code, or leave no number. {_FORMS}")
        return special

    @classmethod
    def _of_word(cls, word: str) -> "Special":
        ends = re.split(r"\s*\.\.\s*", word)
        if len(ends) > 2 or "..." in word or not all(math.isfinite(float(end)) for end in ends if end):
            raise ValueError(word)
        if len(ends) == 1:
            return cls(codes=(float(word),))
        return cls(low=float(ends[0] or "-inf"), high=float(ends[1] or "inf"))

    def __or__(self, other: "Special") -> "Special":
        return Special(tuple(sorted({*self.codes, *other.codes})), max(self.low, other.low), min(self.high, other.high))

    def holds(self, values: Array) -> Array:
        """Which of `values` are codes."""
        return np.asarray(np.isin(values, self.codes) | (values < self.low) | (values > self.high))

    def __str__(self) -> str:
        span = "..".join(f"{end:.15g}" if math.isfinite(end) else "" for end in (self.low, self.high))
        words = [f"{code:.15g}" for code in self.codes]
        if span != "..":
            words.append(span)
        return ",".join(words)


def as_special(given: Any) -> dict[Any, Special]:
    """From a mapping of columns to what `Special.parse` takes, or from pairs, in which a column may repeat."""
    pairs: Iterable[Any] = given.items() if isinstance(given, Mapping) else given or ()
    are_pairs = np.iterable(pairs) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)
    if isinstance(given, str) or not are_pairs:
        raise InputError(f"special must map columns to their codes, as in {{'score': [-7, -8]}}, not {given!r}.")
    by_column: dict[Any, Special] = {}
    for column, values in pairs:
        by_column[column] = by_column.get(column, Special()) | Special.parse(values, column)
    return by_column
