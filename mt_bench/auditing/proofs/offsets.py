"""The proof for a model with an offset."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.constraints import Slope
from mt_bench.models.fitted import FittedModel


def prove_with_offset(
    fitted: FittedModel, claim: Claim, prove_inner: Callable[[FittedModel, Claim], Outcome]
) -> Outcome:
    """An offset adds the same to the scores of all the rows that a shape in other columns compares."""
    constraint = claim.constraint
    inner = fitted.at_mean_offset()
    has_link = fitted.classifies or fitted.has_log_link
    is_about_offset = any(claim.schema.position(name) >= len(inner.schema.columns) for name in constraint.features)
    if is_about_offset or (has_link and isinstance(constraint, Slope)):  # through a link, the offset scales a slope
        return NO_PROOF

    def confirm(rows: Array) -> bool:
        return claim.confirm(np.column_stack([rows, np.full(len(rows), claim.anchor[-1])]))

    return prove_inner(inner, replace(claim, schema=inner.schema, anchor=claim.anchor[:-1], confirm=confirm))
