"""Symmetric trees, whose leaves are found for many rows at once and with no branch."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.models.symmetric import N_BINS

_AT_ONCE = 512  # rows


@kernel(nogil=True)
def find_bins(inputs: Array, sources: Array, are_codes: Array, tables: Array, gap_bins: Array) -> Array:
    """(features, rows). A line of `tables` has a bin for each code, or else the bins' upper edges."""
    bins = np.empty((len(sources), len(inputs)), np.uint8)
    for start in range(0, len(inputs), _AT_ONCE):
        for feature in range(len(sources)):
            table = tables[feature]
            for row in range(start, min(start + _AT_ONCE, len(inputs))):
                value, found = inputs[row, sources[feature]], 0
                if value != value or (are_codes[feature] and not 0 <= value < N_BINS):
                    found = gap_bins[feature]
                elif are_codes[feature]:
                    found = int(table[int(value)])
                else:
                    for half in (128, 64, 32, 16, 8, 4, 2, 1):
                        found += half * (table[np.uintp(found + half - 1)] < value)
                bins[feature, row] = found
    return bins


@kernel(nogil=True)
def route(bins: Array, start: int, features: Array, thresholds: Array, leaves: Array) -> None:
    """The leaves of one tree for the rows from `start` on. Level n sets bit n for a row above its threshold."""
    leaves[:] = 0
    for level in range(len(features)):
        column, threshold, bit = bins[features[level], start:], thresholds[level], np.uint8(1 << level)
        for row in range(len(leaves)):
            leaves[row] |= bit if column[row] > threshold else np.uint8(0)


@kernel(nogil=True)
def add_trees(bins: Array, features: Array, thresholds: Array, values: Array, totals: Array) -> None:
    """Tree by tree, so that a row's sum never depends on its batch."""
    for start in range(0, len(totals), _AT_ONCE):
        part = totals[start : start + _AT_ONCE]
        leaves = np.empty(len(part), np.uint8)
        for tree in range(len(features)):
            route(bins, start, features[tree], thresholds[tree], leaves)
            own = values[tree]
            for row in range(len(part)):
                part[row] += own[leaves[row]]
