"""Symmetric trees, whose leaves are found for many rows at once and with no branch."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel

_AT_ONCE = 512  # rows
_N_CODES = 256  # the width of `tables`; a constant compiles to a faster loop than their shape does


@kernel(nogil=True)
def find_bins(inputs: Array, sources: Array, are_codes: Array, tables: Array, gap_bins: Array) -> Array:
    """The bins, as (features, rows). A line of `tables` has a bin for each of 256 codes, or else 256 upper edges."""
    bins = np.empty((len(sources), len(inputs)), np.uint8)
    for start in range(0, len(inputs), _AT_ONCE):
        for feature in range(len(sources)):
            table = tables[feature]
            for row in range(start, min(start + _AT_ONCE, len(inputs))):
                value = inputs[row, sources[feature]]
                number = 0
                if value != value or (are_codes[feature] and not 0 <= value < _N_CODES):
                    number = gap_bins[feature]
                elif are_codes[feature]:
                    number = int(table[int(value)])
                else:
                    for half in (128, 64, 32, 16, 8, 4, 2, 1):  # a binary search with no branch
                        number += half * (table[np.uintp(number + half - 1)] < value)
                bins[feature, row] = number
    return bins


@kernel(nogil=True)
def route(bins: Array, start: int, features: Array, thresholds: Array, leaves: Array) -> None:
    """The leaves of one tree for the rows from `start` on. Level n sets bit n for a row above its threshold."""
    leaves[:] = 0
    for level in range(len(features)):
        column = bins[features[level], start:]
        threshold = thresholds[level]
        bit = np.uint8(1 << level)
        for row in range(len(leaves)):
            leaves[row] |= bit if column[row] > threshold else np.uint8(0)


@kernel(nogil=True)
def add_trees(bins: Array, features: Array, thresholds: Array, values: Array, totals: Array) -> None:
    """Add each tree's leaf to `totals`, tree by tree, so that a row's sum never depends on its batch."""
    for start in range(0, len(totals), _AT_ONCE):
        batch = totals[start : start + _AT_ONCE]
        leaves = np.empty(len(batch), np.uint8)
        for tree in range(len(features)):
            route(bins, start, features[tree], thresholds[tree], leaves)
            leaf_values = values[tree]
            for row in range(len(batch)):
                batch[row] += leaf_values[leaves[row]]


@kernel(nogil=True)
def add_sloped_trees(
    bins: Array,
    features: Array,
    thresholds: Array,
    bottoms: Array,
    tops: Array,
    functions: Array,
    heights: Array,
    totals: Array,
) -> None:
    """As `add_trees`, where a leaf runs from its bottom to its top with the height of the tree's basis function."""
    for start in range(0, len(totals), _AT_ONCE):
        batch = totals[start : start + _AT_ONCE]
        leaves = np.empty(len(batch), np.uint8)
        for tree in range(len(features)):
            route(bins, start, features[tree], thresholds[tree], leaves)
            leaf_bottoms = bottoms[tree]
            leaf_tops = tops[tree]
            row_heights = heights[functions[tree], start:]
            for row in range(len(batch)):
                height = row_heights[row]
                batch[row] += (1 - height) * leaf_bottoms[leaves[row]] + height * leaf_tops[leaves[row]]
