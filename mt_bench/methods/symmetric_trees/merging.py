"""The mean of the folds' trees as one sum of trees, so that a prediction finds each row's bins once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import in_half_precision
from mt_bench.models.coefficients import CoefficientTrees
from mt_bench.models.symmetric import Binning, SymmetricTrees


def mean_of_trees(members: Sequence[SymmetricTrees]) -> SymmetricTrees:
    trees = _joined(members)
    return replace(trees, values=in_half_precision(trees.values))


def _joined(members: Sequence[SymmetricTrees]) -> SymmetricTrees:
    """The members have the same depth. Only the features that some tree splits on are kept."""
    binning, features = _shared_binning(members)
    return SymmetricTrees(
        binning,
        features,
        thresholds=np.concatenate([member.thresholds for member in members]),
        values=np.concatenate([member.values for member in members]) / len(members),
        baseline=float(np.mean([member.baseline for member in members])),
    )


def mean_of_coefficient_trees(members: Sequence[CoefficientTrees]) -> CoefficientTrees:
    """A slope is the difference of two values, so these keep their precision."""
    return CoefficientTrees(
        bottoms=_joined([member.bottoms for member in members]),
        tops=np.concatenate([member.tops for member in members]) / len(members),
        functions=np.concatenate([member.functions for member in members]),
        shared=np.mean([member.shared for member in members], axis=0),
    )


def _shared_binning(members: Sequence[SymmetricTrees]) -> tuple[Binning, Array]:
    """One binning for all the members, and their trees' features as it numbers them."""
    lines: dict[bytes, Array] = {}  # each distinct feature as a line of numbers
    features = []
    for member in members:
        binning = member.binning
        own_lines = np.column_stack([binning.sources, binning.are_codes, binning.gap_bins, binning.tables])
        used = np.unique(member.features)
        lines |= {line.tobytes(): line for line in own_lines[used]}
        number_of = {key: number for number, key in enumerate(lines)}
        numbers = np.array([number_of[line.tobytes()] for line in own_lines[used]], np.int32)
        features.append(numbers[np.searchsorted(used, member.features)])
    kept = np.array(list(lines.values()))
    sources, are_codes, gap_bins = kept[:, :3].T.astype(int)
    return Binning(sources, are_codes.astype(bool), kept[:, 3:].copy(), gap_bins), np.concatenate(features)
