"""Proving a direction or an order of a network from the signs of its weights.

Layer by layer, each unit is known never to fall, never to rise, both or neither, as the row moves.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.auditing.proofs.moves import category_inputs, input_signs
from mt_bench.models.dense import Networks
from mt_bench.models.lookup import Cells, LookupNetwork, LookupNetworks

_PROVED = Outcome(True, "by the signs of its weights")
_NOT_PROVED = Outcome(False, "the signs of its weights allow a violation")


def prove_dense(networks: Networks, encoder: Any, claim: Claim) -> Outcome:
    if claim.sign:
        signs = input_signs(encoder, claim)
        if signs is None:
            return _NOT_PROVED
        moves = np.diag(signs)[signs != 0]
    else:
        lower, higher = category_inputs(encoder, claim)
        moves = higher - lower
    for activation, weights in networks.members:
        first_matrix, *matrices = weights[::2]
        not_monotone = [np.full(len(matrix), activation == "silu") for matrix in matrices]
        if _may_fall(moves @ first_matrix.astype(float), matrices, not_monotone):
            return _NOT_PROVED
    return _PROVED


def prove_lookup(networks: LookupNetworks, encoder: Any, claim: Claim) -> Outcome:
    if claim.sign:
        signs = np.zeros(len(encoder.sources), int)
        signs[np.argmax(encoder.sources == claim.position)] = claim.sign
        holds = lookup_follows_signs(networks, signs)
    else:
        holds = _none_falls(networks, lambda table: _steps_for_order(table, networks.cells, encoder, claim))
    return _PROVED if holds else _NOT_PROVED


def lookup_follows_signs(networks: LookupNetworks, signs: Array) -> bool:
    """Whether no output of any network goes against an input's sign."""
    return _none_falls(networks, lambda table: _steps_for_signs(table, networks.cells, signs))


def _none_falls(networks: LookupNetworks, find_steps: Callable[[Array], Array | None]) -> bool:
    for network, share in zip(networks.members, networks.shares, strict=True):
        steps = find_steps(network.weights[0].astype(float))
        if not share >= 0 or steps is None or not _never_falls(network, steps):
            return False
    return True


def _never_falls(network: LookupNetwork, steps: Array) -> bool:
    matrices = network.weights[2::2]
    not_monotone = [
        (np.arange(len(matrix)) >= n_monotone) & (not network.is_relu)
        for matrix, n_monotone in zip(matrices, network.n_monotone, strict=True)
    ]
    n_outputs = matrices[-1].shape[1]
    linear_units = slice(-n_outputs, None)  # these skip the activation, and are also added to the output
    not_monotone[0][linear_units] = False
    return bool((steps[:, linear_units] >= 0).all()) and not _may_fall(steps, matrices, not_monotone)


def _steps_for_signs(table: Array, cells: Cells, signs: Array) -> Array | None:
    """How the first layer's sums change from knot to knot, along the inputs' signs. None if that cannot be told."""
    steps = [np.zeros((0, table.shape[1]))]
    for index in np.flatnonzero(signs).tolist():
        curve = _curve_of(index, table, cells)
        if curve is None or not cells.n_knots[index]:
            return None
        _, heights = curve
        steps.append(signs[index] * np.diff(heights, axis=0))
    return np.concatenate(steps)


def _steps_for_order(table: Array, cells: Cells, encoder: Any, claim: Claim) -> Array | None:
    """How each input changes the first layer's sums, for each pair of categories. None if that cannot be told."""
    lower_inputs, higher_inputs = category_inputs(encoder, claim)
    steps = [np.zeros((0, table.shape[1]))]
    for index in np.flatnonzero(encoder.sources == claim.position).tolist():
        curve = _curve_of(index, table, cells)
        if curve is None:
            return None
        lower, higher = lower_inputs[:, index], higher_inputs[:, index]
        if np.array_equal(lower, higher, equal_nan=True):
            continue
        knots, heights = curve
        if not len(knots) or np.isnan([lower, higher]).any():
            return None
        changes = [np.interp(higher, knots, unit) - np.interp(lower, knots, unit) for unit in heights.T]
        steps.append(np.column_stack(changes))
    return np.concatenate(steps)


def _curve_of(index: int, table: Array, cells: Cells) -> tuple[Array, Array] | None:
    """An input's knots, and each unit's heights at them. None if prediction would not follow that curve."""
    rows = slice(cells.starts[index], cells.starts[index] + cells.n_knots[index])
    skipped = cells.usual[index]
    if (np.diff(cells.knots[rows]) <= 0).any() or (skipped >= 0 and table[skipped].any()):
        return None
    return cells.knots[rows], table[rows]


def _may_fall(steps: Array, matrices: Sequence[Array], not_monotone: Sequence[Array]) -> bool:
    """Whether an output might fall when the first layer's sums change by any row of `steps`.

    `not_monotone` marks, in each hidden layer, the units whose activation can turn a rise into a fall.
    The tests are negated so that a NaN counts as having both signs.
    """
    may_rise = ~(steps <= 0).all(axis=0)
    may_fall = ~(steps >= 0).all(axis=0)
    for matrix, can_turn in zip(matrices, not_monotone, strict=True):
        unit_may_rise = may_rise | (can_turn & may_fall)
        unit_may_fall = may_fall | (can_turn & may_rise)
        is_positive = ~(matrix <= 0)
        is_negative = ~(matrix >= 0)
        may_rise = (unit_may_rise @ is_positive) | (unit_may_fall @ is_negative)
        may_fall = (unit_may_fall @ is_positive) | (unit_may_rise @ is_negative)
    return bool(np.any(may_fall))
