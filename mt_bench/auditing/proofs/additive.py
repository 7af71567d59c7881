"""Proving a shape of a sum of tables, by comparing the scores of neighbouring bins."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.constraints import Interactions
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.bins import Bins

_PROVED = Outcome(True, "table by table")
_FALLS = Outcome(False, "one of its tables goes against it")
_MIXES_GROUPS = Outcome(False, "one of its tables reads columns that share no group")


def prove_additive(model: AdditiveTables, claim: Claim) -> Outcome:
    if model.schema != claim.schema:
        return NO_PROOF
    if isinstance(claim.constraint, Interactions):
        groups = [set(group) for group in claim.constraint.group_positions(claim.schema)]
        pairs = [set(table.positions) for table in model.tables if len(table.positions) > 1]
        return _PROVED if all(any(pair <= group for group in groups) for pair in pairs) else _MIXES_GROUPS
    if not claim.is_order:
        return NO_PROOF
    for table in model.tables:
        if claim.position in table.positions:
            axis = table.positions.index(claim.position)
            lower, higher = _ordered_bins(table.bins[axis], claim)
            if not (table.scores.take(lower, axis) <= table.scores.take(higher, axis)).all():
                return _FALLS
    return _PROVED


def _ordered_bins(bins: Bins, claim: Claim) -> tuple[Array, Array]:
    """Bins whose scores must be no higher than those of the matching ones in the second array."""
    if not claim.sign:
        column = claim.schema.columns[claim.position]
        lower, higher = (bins.of_values(column, codes.astype(float)) for codes in claim.pairs.T)
        return lower, higher
    low, high = claim.domain
    below_edges = np.flatnonzero((low < bins.edges) & (bins.edges <= high))
    return (below_edges, below_edges + 1) if claim.sign > 0 else (below_edges + 1, below_edges)
