"""The mean of the folds' trees as one sum of trees, so that a prediction finds each row's bins once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.symmetric_trees.binning import Feature, binning_of, features_of
from mt_bench.models.arrays import in_half_precision
from mt_bench.models.coefficients import CoefficientTrees
from mt_bench.models.symmetric import Binning, SymmetricTrees


def mean_of_trees(members: Sequence[SymmetricTrees]) -> SymmetricTrees:
    trees = _joined(members)
    return replace(trees, values=in_half_precision(trees.values))


def _joined(members: Sequence[SymmetricTrees]) -> SymmetricTrees:
    """The members have the same depth. Only the features that some tree splits on are kept."""
    binning, features = _shared_binning(members)
    thresholds = np.concatenate([member.thresholds for member in members])
    return SymmetricTrees(
        _with_edges_in_use(binning, features, thresholds),
        features.astype(np.min_scalar_type(len(binning.sources))),
        thresholds,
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
    kept: list[Feature] = []
    number_of: dict[Hashable, int] = {}
    renumbered = []
    for member in members:
        own_features = features_of(member.binning)
        new_numbers = np.zeros(len(own_features), int)
        for old_number in np.unique(member.features):
            feature = own_features[old_number]
            key = (feature.source, feature.is_code, feature.table.tobytes(), feature.gap_bin)
            if key not in number_of:
                number_of[key] = len(kept)
                kept.append(feature)
            new_numbers[old_number] = number_of[key]
        renumbered.append(new_numbers[member.features])
    return binning_of(kept), np.concatenate(renumbered)


def _with_edges_in_use(binning: Binning, features: Array, thresholds: Array) -> Binning:
    """An edge that no tree splits at becomes a copy of the next one, which takes no room in a model file."""
    is_used = np.zeros(binning.tables.shape, bool)
    is_used[features, thresholds] = True
    used_edges = np.where(is_used, binning.tables, np.inf)
    next_used_edges = np.minimum.accumulate(used_edges[:, ::-1], axis=1)[:, ::-1]
    return replace(binning, tables=np.where(binning.are_codes[:, None], binning.tables, next_used_edges))
