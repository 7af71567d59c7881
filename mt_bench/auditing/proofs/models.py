"""Proving a constraint of one of our own models, by taking it apart. Nothing here asks which method made it.

A kind of model gets its proof from one line in `MODEL_PROOFS` or in `FUNCTION_PROOFS`, at the end of this file.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mt_bench.auditing.proofs.additive import prove_additive
from mt_bench.auditing.proofs.additivity import prove_additivity
from mt_bench.auditing.proofs.claim import AS_CONSTANT, NO_PROOF, OPAQUE, Claim, Outcome, all_of
from mt_bench.auditing.proofs.integrals import prove_integrals
from mt_bench.auditing.proofs.lattices import prove_lattice
from mt_bench.auditing.proofs.links import has_rising_link
from mt_bench.auditing.proofs.networks import prove_dense, prove_lookup
from mt_bench.auditing.proofs.offsets import prove_with_offset
from mt_bench.auditing.proofs.rare_states import prove_shrunk
from mt_bench.auditing.proofs.shaped import prove_shaped
from mt_bench.auditing.proofs.slopes import prove_slope, prove_slope_limited
from mt_bench.auditing.proofs.trees import prove_trees
from mt_bench.constraints import Bounded, Interactions, Slope
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.limits import output_range
from mt_bench.constraints.scales import ON_A_SCALE, follows_from_scores
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.base import Constant, Encoded, Filled, Mean, Stacked, Weighted, scores_of, states_of
from mt_bench.models.dense import Networks
from mt_bench.models.fitted import FittedModel
from mt_bench.models.grid import Axis, Grid
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.lattice import CalibratedLattice
from mt_bench.models.learner import Learner, Shares
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.plain_data import is_plain_data
from mt_bench.models.shaped import Shaped
from mt_bench.models.shrunk import Shrunk
from mt_bench.models.sloped import SlopeLimited
from mt_bench.models.sums import TREE_KINDS, terms_of
from mt_bench.models.trees import Trees
from mt_bench.models.uncrossed import Uncrossed
from mt_bench.objectives import BinaryLogLoss, Quantiles
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder

_COMBINATIONS = (Filled, Mean, Stacked, Weighted)  # their members are judged one by one


def prove_bounds(fitted: FittedModel, constraint: Bounded) -> Outcome:
    """Prove that the predictions stay in a range."""
    objective = fitted.objective_
    lowest, highest = output_range(fitted.constraints_)
    if has_rising_link(objective):
        if objective.classifies or objective.has_log_link:
            lowest = max(lowest, 0)
        if objective.classifies:
            highest = min(highest, 1)
    low, high = constraint.ends
    if low <= lowest and highest <= high:
        return Outcome(True, "by its link and its clipping")
    return Outcome(False, "nothing in it keeps that range")


def prove_fitted(fitted: FittedModel, claim: Claim) -> Outcome:
    """Prove a shape of the predictions, which are the model's scores after its link and any clipping."""
    if fitted.offset:
        return prove_with_offset(fitted, claim, prove_fitted)
    constraint = claim.constraint
    objective = fitted.objective_
    if not has_rising_link(objective):
        return OPAQUE
    clipping = output_range(fitted.constraints_)
    if np.isfinite(clipping).any() and not constraint.survives_clipping(*clipping):
        return Outcome(False, "clipping may break it")
    claim = dataclasses.replace(claim, fills=not states_of(fitted.model_))
    if isinstance(constraint, Slope):
        return prove_slope(fitted, constraint, claim)
    if not follows_from_scores(constraint, objective):
        return NO_PROOF
    if isinstance(constraint, ON_A_SCALE) and isinstance(objective, Quantiles) and _sorting_matters(fitted, claim):
        return Outcome(False, "sorting its quantiles may break it")
    return prove(fitted.model_, claim)


def _sorting_matters(fitted: FittedModel, claim: Claim) -> bool:
    """It does not if the quantiles are in order already, or differ only by constants."""
    assert isinstance(fitted.objective_, Quantiles)
    if type(fitted.model_) is Uncrossed:
        return any(fitted.objective_.shifts)
    varying = [term for _, term in terms_of(fitted.model_) if type(term) is not Constant]
    return any(scores_of(term, claim.schema, claim.anchor[None]).shape[1] > 1 for term in varying)


def prove(model: Any, claim: Claim) -> Outcome:
    """Prove a shape of the scores of a model of rows."""
    proof = MODEL_PROOFS.get(type(model))
    if proof is None:
        return OPAQUE
    if type(model) not in _COMBINATIONS and not is_plain_data(model):
        return OPAQUE
    return proof(model, claim)


def _prove_constant(model: Constant, claim: Claim) -> Outcome:
    return AS_CONSTANT


def _prove_filled(model: Filled, claim: Claim) -> Outcome:
    return prove(model.model, dataclasses.replace(claim, fills=True))


def _prove_stacked(model: Stacked, claim: Claim) -> Outcome:
    return all_of(prove(member, claim) for member in model.members)


def _prove_uncrossed(model: Uncrossed, claim: Claim) -> Outcome:
    constraint = claim.constraint
    has_its_curvature = isinstance(constraint, Curved) and constraint.sign == (1 if model.curvature > 0 else -1)
    if isinstance(constraint, ON_A_SCALE) and not has_its_curvature:
        return NO_PROOF
    return prove(model.model, claim)


def _prove_sum(model: Mean | Weighted, claim: Claim) -> Outcome:
    terms = [(weight, member) for weight, member in terms_of(model) if weight]
    varying = [(weight, member) for weight, member in terms if type(member) is not Constant]
    # A constant is worth a mention only if there is nothing else.
    return all_of(prove(member, claim) if weight >= 0 else NO_PROOF for weight, member in varying or terms)


def _prove_encoded(model: Encoded, claim: Claim) -> Outcome:
    """Prove each term of the function. Trees are taken together, since one may make up for another's fall."""
    if type(model.encoder) not in (Encoder, NativeEncoder):
        return OPAQUE if claim.is_order else NO_PROOF
    if isinstance(claim.constraint, Interactions):
        return prove_additivity(model.function, model.encoder, claim)
    trees = []
    outcomes = []
    for weight, function in terms_of(_without_link(model.function) if claim.is_order else model.function):
        kind = type(function)
        if weight == 0 or kind is Constant:
            continue
        if not claim.is_order and kind is not Shaped:
            outcomes.append(NO_PROOF)
        elif kind in TREE_KINDS:
            trees.append((weight, function))
        elif kind in FUNCTION_PROOFS and weight > 0:
            outcomes.append(FUNCTION_PROOFS[kind](function, model.encoder, claim))
        else:
            outcomes.append(NO_PROOF)
    if trees:
        outcomes.insert(0, prove_trees(trees, model.encoder, claim))
    return all_of(outcomes) if outcomes else AS_CONSTANT


def _without_link(function: Any) -> Any:
    """What a copy of a scikit-learn learner computes before its rising link. Anything else is returned as it is."""
    if type(function) is not Learner or not has_rising_link(function.objective):
        return function
    if function.classes is None:
        return function.learner
    classifier = function.learner
    if type(classifier) is not Shares or function.classes.tolist() != [0, 1]:
        return function
    if type(classifier.link) is BinaryLogLoss:
        return classifier.function
    forest = classifier.function
    if classifier.link is None and type(forest) is Trees:  # its leaves hold both classes' probabilities
        return dataclasses.replace(forest, values=forest.values[:, 1:], baseline=forest.baseline[1:])
    return function


def _prove_grid(grid: Grid, claim: Claim) -> Outcome:
    """Sorting along one axis keeps any order along other columns, so a column that is no axis keeps its model's."""
    if not claim.is_order:
        return NO_PROOF
    if any(map(_is_out_of_order, grid.axes)):
        return Outcome(False, "its grid is out of order")
    axis = next((axis for axis in grid.axes if axis.position == claim.position), None)
    if axis is None:
        return prove(grid.model, claim)
    if _sorts_as_claimed(axis, claim):
        return Outcome(True, "by its sorted grid")
    return Outcome(False, "its grid is not sorted in this way")


def _is_out_of_order(axis: Axis) -> bool:
    if axis.at_or_below is not None:
        return False
    return any((np.diff(values) < 0).any() for values in axis.ruler or (axis.knots,))


def _sorts_as_claimed(axis: Axis, claim: Claim) -> bool:
    if axis.at_or_below is None:
        return axis.sign == claim.sign
    at_or_below = axis.at_or_below.astype(bool)
    is_transitive = not ((at_or_below @ at_or_below) & ~at_or_below).any()
    if claim.sign or not is_transitive:
        return False
    index_of = {int(code): index for index, code in enumerate(axis.knots)}
    return all(
        lower in index_of and higher in index_of and at_or_below[index_of[lower], index_of[higher]]
        for lower, higher in claim.pairs.tolist()
    )


# Both tables are looked up by the exact class. A subclass may predict in another way, so it inherits no proof.

# Models of rows: proof(model, claim).
MODEL_PROOFS: dict[type, Callable[[Any, Claim], Outcome]] = {
    AdditiveTables: prove_additive,
    CalibratedLattice: prove_lattice,
    Constant: _prove_constant,
    Encoded: _prove_encoded,
    Filled: _prove_filled,
    Grid: _prove_grid,
    IntegralNetworks: prove_integrals,
    Mean: _prove_sum,
    Shrunk: partial(prove_shrunk, prove_inner=prove),
    SlopeLimited: partial(prove_slope_limited, prove_inner=prove),
    Stacked: _prove_stacked,
    Uncrossed: _prove_uncrossed,
    Weighted: _prove_sum,
}

# Functions of encoded inputs, inside an `Encoded`: proof(function, encoder, claim).
# Only `Shaped` is asked for more than a direction or an order.
FUNCTION_PROOFS: dict[type, Callable[[Any, Any, Claim], Outcome]] = {
    LookupNetworks: prove_lookup,
    Networks: prove_dense,
    Shaped: prove_shaped,
}
