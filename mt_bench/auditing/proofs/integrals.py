"""Proving a shape of an integral network. Its integrands are positive whatever its weights, so only its terms count."""

import numpy as np

from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.constraints import Ordered
from mt_bench.constraints.curvature import Curved
from mt_bench.models.integral.network import IntegralNetworks
from mt_bench.models.integral.terms import Integral, Steps


def prove_integrals(model: IntegralNetworks, claim: Claim) -> Outcome:
    has_shape = _has_order if isinstance(claim.constraint, Ordered) else _has_direction_or_curvature
    return Outcome(True, "by its positive integrands") if has_shape(model, claim) else NO_PROOF


def _has_order(model: IntegralNetworks, claim: Claim) -> bool:
    """Whether each step that lifts the lower category of a pair lifts the higher one too."""
    terms = [term for term in model.terms.terms if term.position == claim.position]
    if len(terms) != 1 or not isinstance(terms[0], Steps):
        return False
    lifted = dict(zip(terms[0].codes.tolist(), terms[0].lifted, strict=True))
    return all(
        lower in lifted and higher in lifted and (lifted[higher] >= lifted[lower]).all()
        for lower, higher in claim.pairs.tolist()
    )


def _has_direction_or_curvature(model: IntegralNetworks, claim: Claim) -> bool:
    terms = {index: term for index, term in enumerate(model.terms.terms) if term.position == claim.position}
    if not terms or model.terms.quadrature != "trapezoid":
        return False
    for index, term in terms.items():
        if not (isinstance(term, Integral) and term.spread > 0):
            return False
        if isinstance(claim.constraint, Curved):
            # The first terms also pass through a tanh, which would bend them.
            n_mixed = max(len(parameters[-1]) - 1 for parameters in model.networks)
            keeps_curvature = term.curved and term.limits[0] == -np.inf and index >= n_mixed
            holds = keeps_curvature and term.sign == -claim.constraint.sign
        else:
            holds = term.sign * term.mirror == claim.sign
        if not holds:
            return False
    return True
