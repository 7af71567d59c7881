"""Proofs for a model whose slopes are kept within limits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mt_bench.auditing.proofs.claim import AS_CONSTANT, NO_PROOF, Claim, Outcome
from mt_bench.auditing.proofs.links import has_rising_link
from mt_bench.constraints import Slope
from mt_bench.models.base import Constant
from mt_bench.models.fitted import FittedModel
from mt_bench.models.plain_data import is_plain_data
from mt_bench.models.sloped import SlopeLimited

_BY_LIMITS = Outcome(True, "by the limits on its curve")
_ROUNDING = 1e-9


def prove_slope(fitted: FittedModel, slope: Slope, claim: Claim) -> Outcome:
    """Look for the column's limits among the nested ones, each of which keeps the slopes of those inside it."""
    objective = fitted.objective_
    is_after_link = objective.has_log_link or (objective.classifies and not slope.on_logit)
    link = objective if is_after_link else None
    model = fitted.model_
    while type(model) is SlopeLimited and model.link == link and is_plain_data(model) and _is_well_formed(model):
        if model.position == claim.position:
            low, high = slope.in_units_of(objective.unit).ends
            is_within = low - _ROUNDING * abs(low) <= model.low and model.high <= high + _ROUNDING * abs(high)
            return _BY_LIMITS if is_within else NO_PROOF
        model = model.model
    return AS_CONSTANT if type(model) is Constant and slope.allows_flat else NO_PROOF


def _is_well_formed(model: SlopeLimited) -> bool:
    is_mean = (model.shares >= 0).all() and abs(model.shares.sum() - 1) < _ROUNDING
    return bool(is_mean and (np.diff(model.knots) > 0).all() and model.low <= model.high)


def prove_slope_limited(model: SlopeLimited, claim: Claim, prove_inner: Callable[[Any, Claim], Outcome]) -> Outcome:
    if not claim.is_order or not _is_well_formed(model):
        return NO_PROOF
    if model.link and not has_rising_link(model.link):
        return NO_PROOF
    if model.position != claim.position:
        return prove_inner(model.model, claim)
    if (claim.sign > 0 and model.low >= 0) or (claim.sign < 0 and model.high <= 0):
        return _BY_LIMITS
    return NO_PROOF
