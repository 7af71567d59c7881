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
    if not claim.sign:
        lower, higher = category_inputs(encoder, claim)
        moves = np.where(np.isnan(lower) & np.isnan(higher), 0, higher - lower)
        rises, falls = (moves > 0).any(axis=0), (moves < 0).any(axis=0)
        return None if np.isnan(moves).any() or (rises & falls).any() else rises.astype(int) - falls
    signs, column = np.zeros(len(encoder.sources), int), claim.schema.columns[claim.position]
    signs[np.argmax(encoder.sources == claim.position)] = claim.sign
    if isinstance(encoder, Encoder):
        tails = [own for own in encoder.tails if own.position == claim.position]
        if column.spread <= 0 or any(own.unit <= 0 or own.high <= own.low for own in tails):
            return None
        signs *= bool(tails) or column.high > column.low or encoder.scaling == "raw"
        for at, curve in enumerate(encoder.curves, encoder.first_curve):
            if curve.position == claim.position:
                if (np.diff(curve.knots) < 0).any() or (np.diff(curve.heights) < 0).any():
                    return None
                signs[at] = claim.sign
    return signs
