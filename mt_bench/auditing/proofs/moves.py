"""Which way an encoder's inputs move, as a row moves in the direction in which its output must not fall."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import Claim
from mt_bench.schema.encoder import Encoder


def category_inputs(encoder: Any, claim: Claim) -> tuple[Array, Array]:
    """The inputs at the lower and at the higher category of each pair."""
    lower, higher = (claim.encoded(encoder, claim.with_values(codes)) for codes in claim.pairs.T)
    return lower, higher


def input_signs(encoder: Any, claim: Claim) -> Array | None:
    """1, -1 or 0 for each input, or None if one moves both ways, or between a number and a gap."""
    return _signs_for_direction(encoder, claim) if claim.sign else _signs_for_order(encoder, claim)


def _signs_for_order(encoder: Any, claim: Claim) -> Array | None:
    lower, higher = category_inputs(encoder, claim)
    moves = np.where(np.isnan(lower) & np.isnan(higher), 0, higher - lower)
    rises = (moves > 0).any(axis=0)
    falls = (moves < 0).any(axis=0)
    if np.isnan(moves).any() or (rises & falls).any():
        return None
    return np.asarray(rises.astype(int) - falls)


def _signs_for_direction(encoder: Any, claim: Claim) -> Array | None:
    signs = np.zeros(len(encoder.sources), int)
    signs[np.argmax(encoder.sources == claim.position)] = claim.sign
    if not isinstance(encoder, Encoder):
        return signs
    column = claim.schema.columns[claim.position]
    tails = [tail for tail in encoder.tails if tail.position == claim.position]
    if column.spread <= 0 or any(tail.unit <= 0 or tail.high <= tail.low for tail in tails):
        return None
    is_read = bool(tails) or column.high > column.low or encoder.scaling == "raw"
    if not is_read:  # scaling turns a constant column into zeros
        signs[:] = 0
    for index, curve in enumerate(encoder.curves, encoder.first_curve):
        if curve.position == claim.position:
            if (np.diff(curve.knots) < 0).any() or (np.diff(curve.heights) < 0).any():
                return None
            signs[index] = claim.sign
    return signs
