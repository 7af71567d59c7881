"""Proving that a model's interactions keep to their groups, from what each of its parts reads.

A part's *open groups* are those that hold everything it reads. A part that is not a plain sum must have one left.
"""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.models.base import Constant
from mt_bench.models.coefficients import CoefficientNetworks, CoefficientTrees
from mt_bench.models.lookup import Cells, LookupNetwork, LookupNetworks
from mt_bench.models.shaped import Shaped
from mt_bench.models.sums import terms_of
from mt_bench.models.symmetric import N_BINS, SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.training.shaping.groups import Groups

_PROVED = Outcome(True, "by the columns that each of its terms reads")
_MIXES_GROUPS = Outcome(False, "one of its terms reads columns that share no group")


def prove_additivity(function: Any, encoder: Any, claim: Claim) -> Outcome:
    for _, outer_term in terms_of(function):
        is_shaped = type(outer_term) is Shaped
        groups = Groups.of([claim.constraint], encoder, outer_term.shaping if is_shaped else None)
        if not (groups.inputs.any(axis=1).all() and groups.functions.any(axis=1).all()):
            return _MIXES_GROUPS
        for _, term in terms_of(outer_term.function if is_shaped else outer_term):
            if type(term) not in _CHECKS:
                return NO_PROOF
            if not _CHECKS[type(term)](term, groups):
                return _MIXES_GROUPS
    return _PROVED


def _check_trees(trees: Trees, groups: Groups) -> bool:
    return trees.keeps_to(groups.inputs)


def _tables_open_groups(trees: SymmetricTrees, groups: Groups) -> Array:
    never_splits = trees.thresholds == N_BINS - 1
    by_level = groups.inputs[trees.binning.sources[trees.features]] | never_splits[:, :, None]
    return np.asarray(by_level.all(axis=1))


def _check_tables(trees: SymmetricTrees, groups: Groups) -> bool:
    return bool(_tables_open_groups(trees, groups).any(axis=1).all())


def _check_coefficient_trees(trees: CoefficientTrees, groups: Groups) -> bool:
    is_flat = ~trees.coefficients.any(axis=1, keepdims=True)
    open_groups = _tables_open_groups(trees.bottoms, groups) & (groups.functions[trees.functions] | is_flat)
    return bool(open_groups.any(axis=1).all())


def _after(reads: Array, open_groups: Array) -> Array:
    """The open groups of units, where `reads` is (sources, units) and the sources have `open_groups`."""
    return ~(reads.T @ ~open_groups)


def _outputs_open_groups(network: LookupNetwork, cells: Cells, groups: Groups) -> Array | None:
    """None if a hidden unit has no open group."""
    table, *matrices = network.weights[::2]
    reads = np.logical_or.reduceat(table[:-1] != 0, cells.starts[:-1])
    first_layer = _after(reads, groups.inputs)
    skipping = first_layer[-network.n_outputs :]  # they have no activation, and so are plain sums
    if not first_layer[: -network.n_outputs].any(axis=1).all():
        return None
    layer = first_layer
    for matrix in matrices[:-1]:
        layer = _after(matrix != 0, layer)
        if not layer.any(axis=1).all():
            return None
    return np.asarray(_after(matrices[-1] != 0, layer) & skipping)


def _check_networks(networks: LookupNetworks, groups: Groups) -> bool:
    return all(_outputs_open_groups(network, networks.cells, groups) is not None for network in networks.members)


def _check_coefficient_networks(model: CoefficientNetworks, groups: Groups) -> bool:
    """A gate must have a group of its own, and share one with each function in its curve."""
    for network, mixes in zip(model.networks.members, model.mixes, strict=True):
        outputs = _outputs_open_groups(network, model.networks.cells, groups)
        if outputs is None:
            return False
        share_a_group = outputs[1:] @ groups.functions.T
        if not share_a_group[mixes[1:] != 0].all():
            return False
    return True


_CHECKS: dict[type, Any] = {
    CoefficientNetworks: _check_coefficient_networks,
    CoefficientTrees: _check_coefficient_trees,
    Constant: lambda constant, groups: True,
    LookupNetworks: _check_networks,
    SymmetricTrees: _check_tables,
    Trees: _check_trees,
}
