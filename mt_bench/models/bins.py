"""The bins of one column."""

import itertools
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words
from mt_bench.schema.columns import Column, category_key


@dataclass(frozen=True)
class Bins:
    """How one column's values fall into bins, which are numbered from 0.

    A number's bin is the count of `edges` that it reaches, so an edge belongs to the bin above it. A category or a
    special code among `codes` has its entry of `code_bins`. A gap, and any other category or code, has `other_bin`.
    """

    edges: Array
    codes: Array
    code_bins: Array
    other_bin: int

    def __post_init__(self) -> None:
        are_ascending = all((np.diff(values) > 0).all() for values in (self.edges, self.codes))
        are_numbered = self.code_bins.shape == self.codes.shape and self.code_bins.min(initial=self.other_bin) >= 0
        if not (are_ascending and are_numbered and np.isfinite(self.edges).all()):
            raise ValueError("The arrays do not describe bins.")

    @property
    def count(self) -> int:
        return 1 + max(len(self.edges), self.other_bin, int(self.code_bins.max(initial=0)))

    def of_values(self, column: Column, values: Array) -> Array:
        """The bin of each of the column's values."""
        is_coded = column.is_off_scale(values) | (column.kind == "category")
        bins = np.searchsorted(self.edges, values, side="right")
        bins[is_coded] = self._of_codes(values[is_coded])
        return bins

    def _of_codes(self, values: Array) -> Array:
        places = np.searchsorted(self.codes, values)
        is_listed = np.append(self.codes, np.nan)[places] == values
        return np.where(is_listed, np.append(self.code_bins, 0)[places], self.other_bin)


def bin_labels(bins: Bins, column: Column) -> list[str]:
    """What each bin holds, in words."""
    members: list[list[str]] = [[] for _ in range(bins.count)]
    if column.categories or column.kind == "category":
        of_categories = bins.of_values(column, np.arange(len(column.categories), dtype=float))
        for category, number in zip(column.categories, of_categories, strict=True):
            members[number].append(category_key(category))
        if column.kind == "category":
            members[bins.other_bin].clear()  # the rare ones
        members[bins.other_bin].append("other or missing")
    else:
        for number, text in enumerate(_ranges(bins.edges, column)):
            members[number].append(text)
        for code, number in zip(bins.codes, bins.code_bins, strict=True):
            members[number].append(f"code {_spelled(code, column)}")
        members[bins.other_bin].append("missing or another code" if column.special else "missing")
    return ["; ".join(names) for names in members]


def _ranges(edges: Array, column: Column) -> list[str]:
    spelled = [_spelled(edge, column) for edge in edges]
    if not spelled:
        return ["any value"]
    between = [f"{low} to under {high}" for low, high in itertools.pairwise(spelled)]
    return [f"under {spelled[0]}", *between, f"{spelled[-1]} and over"]


def _spelled(number: float, column: Column) -> str:
    """With all its digits, so that the card has the very edges of the model."""
    if column.kind == "date":
        return in_words(column.to_values(np.array([number]))[0])
    return np.format_float_positional(number, trim="-") if 1e-6 < abs(number) < 1e15 else f"{number:.17g}"
