"""Varying-coefficient models: a sum of basis functions, whose coefficients depend on the other inputs.

No coefficient is below 0, so the sum keeps any shape that all the functions have. Each kind takes the learner's inputs
and the functions' `heights`, as (functions, rows). `steepest` is the most that each coefficient can be.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import for_kernel
from mt_bench.models.lookup import Entries, LookupNetwork, LookupNetworks
from mt_bench.models.symmetric import SymmetricTrees


@dataclass(frozen=True)
class CoefficientTrees:
    """Symmetric trees whose leaves are straight lines in one basis function for each tree.

    A leaf has its value in `bottoms` where that function is 0, and its value in `tops` where it is 1.
    """

    bottoms: SymmetricTrees
    tops: Array  # (trees, leaves)
    functions: Array  # (trees,)
    shared: Array  # (functions,) what the coefficients are in all rows, before the trees add to them

    def __post_init__(self) -> None:
        """The kernel does not check its indices, and these arrays may come from a file."""
        shape = self.bottoms.values.shape
        are_functions = ((self.functions >= 0) & (self.functions < len(self.shared))).all()
        if self.tops.shape != shape or self.functions.shape != shape[:1] or not are_functions:
            raise ValueError("The arrays do not describe trees with a line in each leaf.")

    @property
    def ends(self) -> tuple[SymmetricTrees, SymmetricTrees]:
        """The trees where all functions are 0, and where all are 1. Any leaf's value is a mean of its two."""
        return self.bottoms, replace(self.bottoms, values=self.tops)

    @property
    def coefficients(self) -> Array:
        """(trees, leaves)"""
        return np.asarray(for_kernel(self.tops, np.float32).astype(float) - for_kernel(self.bottoms.values, np.float32))

    def steepest(self) -> Array:
        by_trees = np.bincount(self.functions, self.coefficients.max(axis=1), len(self.shared))
        return np.asarray(self.shared + by_trees)

    def breaks(self, signs: Array) -> Array:
        """For each tree, whether it may go against an input's sign, or has a coefficient below 0."""
        bottoms, tops = self.ends
        return np.asarray(bottoms.breaks(signs) | tops.breaks(signs) | ~(self.coefficients >= 0).all(axis=1))

    def predict(self, inputs: Array, heights: Array) -> Array:
        from mt_bench.models.kernels.symmetric import add_sloped_trees

        if heights.shape != (len(self.shared), len(inputs)):
            raise ValueError(f"The trees take {len(self.shared)} basis functions, not {len(heights)}.")
        bottoms = self.bottoms
        totals = self.shared @ heights + float(bottoms.baseline)
        add_sloped_trees(
            bottoms.binning(inputs),
            for_kernel(bottoms.features, np.int32),
            for_kernel(bottoms.thresholds, np.uint8),
            for_kernel(bottoms.values, np.float32),
            for_kernel(self.tops, np.float32),
            for_kernel(self.functions, np.int32),
            for_kernel(heights, np.float64),
            totals,
        )
        return totals[:, None]


@dataclass(frozen=True)
class CoefficientNetworks:
    """Networks that each give a level, and then gates that say how much of some learnt curves a row gets.

    A curve is a mix of the basis functions. A network's first curve has no gate. A gate moves each other curve between
    itself and a constant: 0 for a curve that `rests_low`, and else the curve's highest value. Either way the score
    rises with the gate, so it keeps any direction in which all of a network's outputs rise.
    """

    networks: LookupNetworks
    mixes: tuple[Array, ...]  # for each network, (curves, functions)
    rests_low: Array  # (curves - 1,)

    def __post_init__(self) -> None:
        n_curves = len(self.rests_low) + 1
        members = self.networks.members
        if len(self.mixes) != len(members) or any(
            mixes.ndim != 2 or len(mixes) != n_curves or member.n_outputs != n_curves
            for member, mixes in zip(members, self.mixes, strict=True)
        ):
            raise ValueError("The curves do not fit the networks.")

    def steepest(self) -> Array:
        weighted = zip(self.networks.shares, self.mixes, strict=True)
        return np.asarray(sum(share * mixes.astype(float).sum(axis=0) for share, mixes in weighted))

    def predict(self, inputs: Array, heights: Array) -> Array:
        entries = self.networks.cells.locate(inputs)
        rows = np.arange(len(inputs))
        total = np.zeros((len(inputs), 1))
        for network, mixes, share in zip(self.networks.members, self.mixes, self.networks.shares, strict=True):
            total += share * gated_scores(network, mixes, self.rests_low, entries, rows, heights)
        return total


def gated_scores(
    network: LookupNetwork,
    mixes: Array,
    rests_low: Array,
    entries: Entries,
    rows: Array,
    heights: Array,
    dtype: type = np.float64,
) -> Array:
    """One network's scores for these rows of `entries`, whose basis functions have these `heights`."""
    outputs = network.scores(entries, rows, dtype)
    mixes = mixes.astype(dtype)
    curves = (mixes @ heights).T
    gates = expit(outputs[:, 1:])
    from_low = gates * curves[:, 1:]
    from_high = (1 - gates) * (curves[:, 1:] - mixes[1:].sum(axis=1))
    gated = np.where(rests_low, from_low, from_high)
    return np.asarray(outputs[:, :1] + curves[:, :1] + gated.sum(axis=1, keepdims=True))
