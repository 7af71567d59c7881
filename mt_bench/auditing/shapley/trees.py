"""The exact Shapley values of symmetric trees.

A row and the typical row part at some of a tree's levels, and only those matter. The tree's value is a sum of one
*dividend* for each set of such levels (Harsanyi, 1963), which the columns of those levels share equally.
"""

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.models.symmetric import SymmetricTrees

_AT_ONCE = 256  # trees


def of_trees(trees: SymmetricTrees, inputs: Array, typical: Array, sources: Array, n_columns: int) -> Array:
    """(rows, columns). `sources` has each input's column."""
    bins = trees.binning(inputs)
    typical_bins = trees.binning(typical[None])
    totals = np.zeros((n_columns, len(inputs)))
    for start in range(0, len(trees.values), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        features = trees.features[some]
        typical_leaves = _leaves(typical_bins, features, trees.thresholds[some])
        # From here on, a leaf's number has a bit for each level at which it parts from the typical leaf.
        leaves: Array = _leaves(bins, features, trees.thresholds[some]) ^ typical_leaves
        renumbered = np.arange(trees.values.shape[1]) ^ typical_leaves.astype(int)
        values = np.take_along_axis(trees.leaf_values[some], renumbered, axis=1)
        columns = sources[trees.binning.sources[features]]
        numbers = np.arange(len(features))
        for level, shares in enumerate(_shares_by_level(values, columns)):
            is_of_column = sparse.csr_array(
                (np.ones(len(numbers)), (columns[:, level], numbers)), shape=(n_columns, len(numbers))
            )
            totals += is_of_column @ np.take_along_axis(shares, leaves, axis=1)
    return totals.T.round(12)  # where dividends cancel, rounding must not leave a wrong sign


def _leaves(bins: Array, features: Array, thresholds: Array) -> Array:
    """(trees, rows)"""
    leaves = np.zeros((len(features), bins.shape[1]), np.uint8)
    for level in range(features.shape[1]):
        leaves |= (bins[features[:, level]] > thresholds[:, level, None]).view(np.uint8) << level
    return leaves


def _shares_by_level(values: Array, columns: Array) -> Array:
    """(levels, trees, leaves): the Shapley value of each level's column. Of one column's levels, the first has all."""
    depth = columns.shape[1]
    is_same_column = columns.T[:, :, None] == columns  # (levels, trees, levels)
    is_first = is_same_column.argmax(axis=2) == np.arange(depth)[:, None]
    own_levels = (is_same_column @ 2 ** np.arange(depth)) * is_first
    takes_part = own_levels[:, :, None] & np.arange(2**depth) > 0
    dividends = _over_subsets(values.astype(float), sign=-1)
    return _over_subsets(takes_part * (dividends / takes_part.sum(axis=0).clip(1)), sign=1)


def _over_subsets(values: Array, sign: int) -> Array:
    """With 1, each entry of the last axis becomes the sum of those whose bits it includes. -1 undoes that."""
    n_leaves = values.shape[-1]
    by_leaf = np.moveaxis(values, -1, 0).copy()  # so that each addition is of long lines
    for level in range(n_leaves.bit_length() - 1):
        halves = by_leaf.reshape(n_leaves >> (level + 1), 2, -1)
        halves[:, 1] += sign * halves[:, 0]
    return np.moveaxis(by_leaf, 0, -1)
