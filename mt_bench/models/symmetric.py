"""A sum of symmetric trees: all nodes of a level ask the same question, so a tree is a small table."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import SAVED_IN_RUNS, for_kernel

# A bin's number and a leaf's number each fit in a byte.
N_BINS = 256
MOST_LEVELS = 8


@dataclass(frozen=True)
class Binning:
    """Features that are whole numbers under `N_BINS`. One input may give several."""

    sources: Array  # (features,) the input that each comes from
    are_codes: Array  # (features,) whether that input holds categories
    tables: Array = field(metadata=SAVED_IN_RUNS)  # (features, N_BINS) each category's bin, or else ascending edges
    gap_bins: Array  # (features,)

    def __post_init__(self) -> None:
        """The kernels do not check their indices, and these arrays may come from a file."""
        count = len(self.sources)
        shapes = [array.shape for array in (self.sources, self.are_codes, self.tables, self.gap_bins)]
        if shapes != [(count,), (count,), (count, N_BINS), (count,)] or (self.sources < 0).any():
            raise ValueError("The arrays do not describe bins.")

    def __call__(self, inputs: Array) -> Array:
        """The bins of the inputs, of shape (features, rows)."""
        from mt_bench.models.kernels.symmetric import find_bins

        if inputs.shape[1] <= self.sources.max(initial=-1):
            raise ValueError(f"The trees take more than {inputs.shape[1]} inputs.")
        bins = find_bins(
            for_kernel(inputs, np.float64),
            for_kernel(self.sources, np.int64),
            for_kernel(self.are_codes, np.bool_),
            for_kernel(self.tables, np.float64),
            for_kernel(self.gap_bins, np.int64),
        )
        return np.asarray(bins)


@dataclass(frozen=True)
class SymmetricTrees:
    """`baseline` plus each tree's value at a row's leaf, whose bit n says that the row is above level n's threshold."""

    binning: Binning
    features: Array  # (trees, levels)
    thresholds: Array  # (trees, levels) bins
    values: Array  # (trees, 2 ** levels)
    baseline: float

    def __post_init__(self) -> None:
        n_trees, n_levels = self.features.shape
        if not (
            n_levels <= MOST_LEVELS
            and self.thresholds.shape == (n_trees, n_levels)
            and self.values.shape == (n_trees, 2**n_levels)
            and ((self.features >= 0) & (self.features < len(self.binning.sources))).all()
        ):
            raise ValueError("The arrays do not describe symmetric trees.")

    @cached_property
    def leaf_values(self) -> Array:
        """`values`, which may be stored in half precision, as the kernels take them."""
        return for_kernel(self.values, np.float32)

    def breaks(self, signs: Array) -> Array:
        """For each tree, whether it may fall in an input for which `signs` has 1, or rise where it has -1."""
        level_signs = signs[self.binning.sources][self.features]
        leaves = np.arange(self.values.shape[1])
        broken = np.zeros(len(self.values), bool)
        for level in range(self.features.shape[1]):
            rises = self.leaf_values[:, leaves | 1 << level] - self.leaf_values
            broken |= (rises * level_signs[:, level, None] < 0).any(axis=1)
        return broken

    def predict(self, inputs: Array) -> Array:
        from mt_bench.models.kernels.symmetric import add_trees

        totals = np.full(len(inputs), float(self.baseline))
        add_trees(
            self.binning(inputs),
            for_kernel(self.features, np.int32),
            for_kernel(self.thresholds, np.uint8),
            self.leaf_values,
            totals,
        )
        return totals[:, None]
