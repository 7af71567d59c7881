"""Proving a constraint of one of our own models, by taking it apart. Nothing here asks which method made it."""

import dataclasses
from typing import Any

import numpy as np

from mt_bench.auditing.proofs.claim import Claim, Outcome, all_of
from mt_bench.auditing.proofs.lattices import prove_lattice
from mt_bench.auditing.proofs.networks import prove_dense, prove_lookup
from mt_bench.auditing.proofs.trees import prove_trees
from mt_bench.constraints import Bounded, Ordered, Slope
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.limits import output_range
from mt_bench.models.base import Constant, Encoded, Filled, Mean, Stacked, Weighted, states_of
from mt_bench.models.dense import Networks
from mt_bench.models.fitted import FittedModel
from mt_bench.models.grid import Grid
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.integral.terms import Integral, Steps
from mt_bench.models.lattice import CalibratedLattice
from mt_bench.models.learner import Learner, Shares
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.sloped import SlopeLimited
from mt_bench.models.sums import terms_of
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.objectives import BinaryLogLoss, Objective, Ordinal, Quantiles, SquaredError, Tweedie
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder

OPAQUE = Outcome(False, "we cannot see into this model")
NO_PROOF = Outcome(False, "there is no proof of this kind for such a model")
_ROUNDING = 1e-9


def prove_bounds(fitted: FittedModel, constraint: Bounded) -> Outcome:
    (low, high), (least, most) = constraint.ends, output_range(fitted.constraints_)
    if _is_rising(fitted.objective_) and (fitted.objective_.classifies or fitted.objective_.has_log_link):
        least, most = max(least, 0), min(most, 1 if fitted.objective_.classifies else np.inf)
    return (
        Outcome(True, "by its link and its clipping")
        if low <= least and most <= high
        else Outcome(False, "nothing in it keeps that range")
    )


def prove_fitted(fitted: FittedModel, claim: Claim) -> Outcome:
    constraint, objective, ends = claim.constraint, fitted.objective_, output_range(fitted.constraints_)
    if not _is_rising(objective):
        return OPAQUE
    if np.isfinite(ends).any() and not constraint.survives_clipping(*ends):
        return Outcome(False, "clipping may break it")
    claim = dataclasses.replace(claim, fills=not states_of(fitted.model_))
    if isinstance(constraint, Slope):
        return _prove_slope(fitted, constraint, claim)
    # The shapes with a `scale` do not survive a bend in the link, nor the sorting of quantiles.
    is_straight = type(objective) is SquaredError or (type(objective) is BinaryLogLoss and constraint.on_logit)
    return prove(fitted.model_, claim) if is_straight or not hasattr(constraint, "scale") else NO_PROOF


def _is_rising(objective: Objective) -> bool:
    if type(objective) is Ordinal:
        return objective.slope > 0 and bool((np.diff(objective.cuts) >= 0).all())
    return type(objective) in (SquaredError, BinaryLogLoss, Tweedie, Quantiles) and objective.unit > 0


def _prove_slope(fitted: FittedModel, slope: Slope, claim: Claim) -> Outcome:
    objective, model = fitted.objective_, fitted.model_
    is_linked = objective.has_log_link or (objective.classifies and not slope.on_logit)
    low, high = slope.in_units_of(objective.unit).ends
    while type(model) is SlopeLimited and model.link == (objective if is_linked else None) and _is_sound(model):
        if model.position == claim.position:
            if low - _ROUNDING * abs(low) <= model.low and model.high <= high + _ROUNDING * abs(high):
                return Outcome(True, "by the limits on its curve")
            break
        model = model.model
    return Outcome(True, "as it is constant") if type(model) is Constant and slope.allows_flat else NO_PROOF


def _is_sound(model: SlopeLimited) -> bool:
    is_mean = (model.shares >= 0).all() and abs(model.shares.sum() - 1) < _ROUNDING
    return bool(is_mean and (np.diff(model.knots) > 0).all() and model.low <= model.high and _is_data(model.model))


def _is_data(value: Any) -> bool:
    """Whether it holds no foreign learner, which might answer by chance, or by the other rows of its batch."""
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        held = (
            getattr(value, name)
            for name in ("model", "model_", "function", "learner", "members")
            if hasattr(value, name)
        )
        return type(value).__module__.startswith("mt_bench.models.") and all(map(_is_data, held))
    return isinstance(value, np.ndarray | str)


def prove(model: Any, claim: Claim) -> Outcome:
    """Of the scores of a model of rows."""
    kind = type(model)
    if kind is Constant:
        return Outcome(True, "as it is constant")
    if kind is Filled:
        return prove(model.model, dataclasses.replace(claim, fills=True))
    if kind is Stacked:
        return all_of(prove(member, claim) for member in model.members)
    if kind in (Mean, Weighted):
        terms = [(weight, own) for weight, own in terms_of(model) if weight]
        terms = [term for term in terms if type(term[1]) is not Constant] or terms  # a shift needs no mention
        return all_of(prove(own, claim) if weight >= 0 else NO_PROOF for weight, own in terms)
    if kind is CalibratedLattice:
        return prove_lattice(model, claim)
    if kind is IntegralNetworks:
        return _prove_integrals(model, claim)
    if kind not in (Encoded, Grid, SlopeLimited) or not _is_data(model):
        return OPAQUE
    if not claim.is_order:
        return NO_PROOF
    if kind is Encoded:
        return _prove_encoded(model, claim) if type(model.encoder) in (Encoder, NativeEncoder) else OPAQUE
    return _prove_grid(model, claim) if kind is Grid else _prove_limited(model, claim)


def _prove_encoded(model: Encoded, claim: Claim) -> Outcome:
    terms, outcomes = [term for term in terms_of(_without_link(model.function)) if term[0]], []
    for weight, own in terms:
        if type(own) in (LookupNetworks, Networks) and weight > 0:
            outcomes.append((prove_dense if type(own) is Networks else prove_lookup)(own, model.encoder, claim))
        elif type(own) not in (Trees, SymmetricTrees, Constant):
            outcomes.append(NO_PROOF)
    if trees := [term for term in terms if type(term[1]) in (Trees, SymmetricTrees)]:
        outcomes.insert(0, prove_trees(trees, model.encoder, claim))
    return all_of(outcomes or [Outcome(True, "as it is constant")])


def _without_link(function: Any) -> Any:
    """What a named learner's copy computes before it is put through a rising function."""
    if type(function) is not Learner or not _is_rising(function.objective):
        return function
    if function.classes is None:
        return function.learner
    if type(shares := function.learner) is not Shares or function.classes.tolist() != [0, 1]:
        return function
    if type(shares.link) is BinaryLogLoss:
        return shares.function
    if shares.link is None and type(trees := shares.function) is Trees:
        return dataclasses.replace(trees, values=trees.values[:, 1:], baseline=trees.baseline[1:])
    return function


def _prove_grid(grid: Grid, claim: Claim) -> Outcome:
    """Each axis's step keeps the order that the others have, so any column that is no axis keeps its model's."""
    for axis in grid.axes:
        rulers = axis.ruler or (axis.knots,)
        if axis.at_or_below is None and any((np.diff(own) < 0).any() for own in rulers):
            return Outcome(False, "its grid is out of order")
    if (own := next((axis for axis in grid.axes if axis.position == claim.position), None)) is None:
        return prove(grid.model, claim)
    if own.at_or_below is None:
        holds = own.sign == claim.sign
    else:
        places, below = {int(code): at for at, code in enumerate(own.knots)}, own.at_or_below.astype(bool)
        is_transitive = not ((below @ below) & ~below).any()
        holds = (
            not claim.sign
            and is_transitive
            and all(a in places and b in places and below[places[a], places[b]] for a, b in claim.pairs.tolist())
        )
    return Outcome(True, "by its sorted grid") if holds else Outcome(False, "its grid is not sorted in this way")


def _prove_limited(model: SlopeLimited, claim: Claim) -> Outcome:
    if not _is_sound(model) or (model.link and not _is_rising(model.link)):
        return NO_PROOF
    if model.position != claim.position:
        return prove(model.model, claim)
    holds = claim.sign and (model.low >= 0 if claim.sign > 0 else model.high <= 0)
    return Outcome(True, "by the limits on its curve") if holds else NO_PROOF


def _prove_integrals(model: IntegralNetworks, claim: Claim) -> Outcome:
    """Its integrands are positive whatever its weights, so only the form of its terms matters."""
    constraint = claim.constraint
    own = [(at, term) for at, term in enumerate(model.terms.terms) if term.position == claim.position]
    integrals = [(at, term) for at, term in own if isinstance(term, Integral) and term.spread > 0]
    if isinstance(constraint, Ordered):
        holds = len(own) == 1 and isinstance(steps := own[0][1], Steps) and _lifts(steps, claim)
    elif not own or len(integrals) < len(own) or model.terms.quadrature != "trapezoid":
        holds = False
    elif isinstance(constraint, Curved):
        n_mixed = max(len(parameters[-1]) - 1 for parameters in model.networks)
        holds = all(
            t.curved and t.sign == -constraint.sign and t.limits[0] == -np.inf and at >= n_mixed for at, t in integrals
        )
    else:
        holds = all(term.sign * term.mirror == claim.sign for _, term in integrals)
    return Outcome(True, "by its positive integrands") if holds else NO_PROOF


def _lifts(steps: Steps, claim: Claim) -> bool:
    lifted = dict(zip(steps.codes.tolist(), steps.lifted, strict=True))
    return all(a in lifted and b in lifted and (lifted[b] >= lifted[a]).all() for a, b in claim.pairs.tolist())
