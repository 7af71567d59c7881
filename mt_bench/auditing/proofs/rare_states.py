"""The proof for a model whose rare states are shrunk."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.models.shrunk import RareStates, Shrunk
from mt_bench.schema.columns import Schema


def prove_shrunk(model: Shrunk, claim: Claim, prove_inner: Callable[[Any, Claim], Outcome]) -> Outcome:
    """Every shape is that of the model inside, as long as no number on a column's scale is treated apart."""
    if model.schema != claim.schema or not all(_is_well_formed(rare, claim.schema) for rare in model.columns):
        return NO_PROOF
    return prove_inner(model.model, claim)


def _is_well_formed(rare: RareStates, schema: Schema) -> bool:
    has_only_codes = schema.columns[rare.states.position].is_off_scale(rare.states.codes).all()
    return bool(has_only_codes and not rare.is_rare[0] and np.isfinite(rare.shifts).all())
