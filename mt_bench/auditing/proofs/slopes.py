"""Proofs for a model whose slopes are kept within limits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mt_bench.auditing.proofs.claim import AS_CONSTANT, NO_PROOF, Claim, Outcome
from mt_bench.auditing.proofs.links import has_rising_link
from mt_bench.constraints import Ordered, ShapeConstraint, Slope
from mt_bench.constraints.base import Bounds, OneFeatureConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.models.base import Constant
from mt_bench.models.fitted import FittedModel
from mt_bench.models.plain_data import is_plain_data
from mt_bench.models.sloped import SlopeLimited, pieces_in
from mt_bench.schema.columns import Schema

_BY_LIMITS = Outcome(True, "by the limits on its curve")
_ROUNDING = 1e-9


def prove_slope(fitted: FittedModel, slope: Slope, claim: Claim) -> Outcome:
    """Look for the column's limits among the nested ones, each of which keeps the slopes of those inside it."""
    objective = fitted.objective_
    is_after_link = objective.has_log_link or (objective.classifies and not slope.on_logit)
    link = objective if is_after_link else None
    model = fitted.model_
    while type(model) is SlopeLimited and model.link == link:
        if not is_plain_data(model) or not _is_well_formed(model, claim.schema):
            return NO_PROOF
        if model.position == claim.position:
            return _prove_by_limits(model, slope.domain, slope.in_units_of(objective.unit).ends)
        model = model.model
    return AS_CONSTANT if type(model) is Constant and slope.allows_flat else NO_PROOF


def prove_slope_limited(model: SlopeLimited, claim: Claim, prove_inner: Callable[[Any, Claim], Outcome]) -> Outcome:
    """A curve rises with the values that it is laid through, so it keeps any order of rows that share its column."""
    constraint = claim.constraint
    if not _only_compares_outputs(constraint) or not _is_well_formed(model, claim.schema):
        return NO_PROOF
    if model.position not in map(claim.schema.position, constraint.features):
        return prove_inner(model.model, claim)
    if not isinstance(constraint, Monotonic):
        return NO_PROOF
    return _prove_by_limits(model, constraint.domain, (0, math.inf) if constraint.sign > 0 else (-math.inf, 0))


def _only_compares_outputs(constraint: ShapeConstraint) -> bool:
    """A shape that compares differences of outputs depends on their scale, and so has that option."""
    is_along_features = isinstance(constraint, OneFeatureConstraint | TwoFeatureConstraint | Ordered)
    return is_along_features and not hasattr(constraint, "scale")


def _prove_by_limits(model: SlopeLimited, domain: Bounds, ends: Bounds) -> Outcome:
    """Every piece that reaches into the domain must have its limits between the ends."""
    pieces = pieces_in(model.knots, *domain)
    lows, highs = model.piece_limits
    low, high = ends
    keeps_low = lows[pieces].min() >= low - _ROUNDING * abs(low)
    keeps_high = highs[pieces].max() <= high + _ROUNDING * abs(high)
    return _BY_LIMITS if keeps_low and keeps_high else NO_PROOF


def _is_well_formed(model: SlopeLimited, schema: Schema) -> bool:
    knots = model.knots
    has_pieces = len(knots) > 1 and np.isfinite(knots).all() and (np.diff(knots) > 0).all()
    is_mean = (
        model.shares.shape == knots.shape and (model.shares >= 0).all() and abs(model.shares.sum() - 1) < _ROUNDING
    )
    has_limits = {np.shape(model.low), np.shape(model.high)} <= {(), (len(knots) + 1,)}
    skips_only_codes = model.column.special == schema.columns[model.position].special
    if not (has_pieces and is_mean and has_limits and skips_only_codes):
        return False
    lows, highs = model.piece_limits
    if model.link:  # a curve that must move would leave the link's range, and be clipped
        return has_rising_link(model.link) and bool(((lows <= 0) & (highs >= 0)).all())
    return bool(((lows <= highs) & (lows < math.inf) & (highs > -math.inf)).all())
