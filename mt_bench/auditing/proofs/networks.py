"""Proving a direction or an order of a network from the signs of its weights.

Layer by layer, each unit is known never to fall, never to rise, both or neither, as the row moves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.auditing.proofs.moves import category_inputs, input_signs
from mt_bench.models.dense import Networks
from mt_bench.models.lookup import Cells, LookupNetworks

_PROVED, _OPEN = (
    Outcome(True, "by the signs of its weights"),
    Outcome(False, "the signs of its weights allow a violation"),
)


def prove_dense(networks: Networks, encoder: Any, claim: Claim) -> Outcome:
    if not claim.sign:
        lower, higher = category_inputs(encoder, claim)
        moves = higher - lower
    elif (signs := input_signs(encoder, claim)) is not None:
        moves = np.diag(signs)[signs != 0]
    else:
        return _OPEN
    for activation, (first, _, *later) in networks.members:
        bends = [np.full(len(matrix), activation == "silu") for matrix in later[::2]]
        if _falling_outputs(moves @ first.astype(float), later[::2], bends).any():
            return _OPEN
    return _PROVED


def prove_lookup(networks: LookupNetworks, encoder: Any, claim: Claim) -> Outcome:
    for member, share in zip(networks.members, networks.shares, strict=True):
        table, matrices = member.weights[0].astype(float), member.weights[2::2]
        if share < 0 or (steps := _first_steps(table, networks.cells, encoder, claim)) is None:
            return _OPEN
        bends = [
            (np.arange(len(own)) >= count) & (not member.is_relu)
            for own, count in zip(matrices, member.n_monotone, strict=True)
        ]
        plain = slice(-matrices[-1].shape[1], None)  # these units skip the activation, and are also added to the output
        bends[0][plain] = False
        if _falling_outputs(steps, matrices, bends).any() or not (steps[:, plain] >= 0).all():
            return _OPEN
    return _PROVED


def _first_steps(table: Array, cells: Cells, encoder: Any, claim: Claim) -> Array | None:
    """A row for each way in which the first layer's sums can change."""
    steps = [np.zeros((0, table.shape[1]))]
    if not claim.sign:
        ends = category_inputs(encoder, claim)
    for at in np.flatnonzero(encoder.sources == claim.position)[: 1 if claim.sign else None]:
        start, count = cells.starts[at], cells.n_knots[at]
        knots, lines = cells.knots[start : start + count], table[start : start + count]
        if (np.diff(knots) <= 0).any() or (cells.usual[at] >= 0 and table[cells.usual[at]].any()):
            return None
        if claim.sign:
            steps.append(claim.sign * np.diff(lines, axis=0))
            if not count:
                return None
        elif not np.array_equal(ends[0][:, at], ends[1][:, at], equal_nan=True):
            if not count or any(np.isnan(own[:, at]).any() for own in ends):
                return None
            lower, higher = (np.column_stack([np.interp(own[:, at], knots, unit) for unit in lines.T]) for own in ends)
            steps.append(higher - lower)
    return np.concatenate(steps)


def _falling_outputs(steps: Array, matrices: Sequence[Array], bends: Sequence[Array]) -> Array:
    """Which outputs might fall. `bends` marks, in each hidden layer, the units whose activation is not monotone."""
    may_rise, may_fall = ~(steps <= 0).all(axis=0), ~(steps >= 0).all(axis=0)
    for matrix, bent in zip(matrices, bends, strict=True):
        may_rise, may_fall = may_rise | (bent & may_fall), may_fall | (bent & may_rise)
        is_positive, is_negative = ~(matrix <= 0), ~(matrix >= 0)  # a NaN is both
        may_rise, may_fall = (
            (may_rise @ is_positive) | (may_fall @ is_negative),
            (may_fall @ is_positive) | (may_rise @ is_negative),
        )
    return np.asarray(may_fall)
