"""Proving a shape of a function that sees its shaped columns only through basis functions.

Each basis function must obey the shape, no coefficient may be below 0, and the learner must follow the sign of every
input that moves.
"""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.auditing.proofs.moves import input_signs
from mt_bench.auditing.proofs.networks import lookup_follows_signs
from mt_bench.auditing.proofs.trees import table_follows_signs
from mt_bench.models.basis_rules import needs_linearity, obeys
from mt_bench.models.coefficients import CoefficientNetworks, CoefficientTrees
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.shaped import Shaped, Shaping
from mt_bench.models.sums import terms_of
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.schema.native import NativeEncoder

_PROVED = Outcome(True, "by its basis functions and the signs of its terms")
_WRONG_BASIS = Outcome(False, "one of its basis functions may go against it")
_WRONG_SIGN = Outcome(False, "the signs of its terms allow a violation")


def prove_shaped(shaped: Shaped, encoder: Any, claim: Claim) -> Outcome:
    if type(encoder) is not NativeEncoder:  # only there is a column's input the number itself
        return NO_PROOF
    shaping = shaped.shaping
    is_hidden = [claim.schema.position(feature) in shaping.hidden for feature in claim.constraint.features]
    if all(is_hidden):
        signs = _signs_through_basis(shaping, encoder, claim)
        if signs is None:
            return _WRONG_BASIS
    elif claim.is_order:
        signs = input_signs(encoder, claim)
        if signs is None:
            return NO_PROOF
        signs = np.pad(signs, (0, len(shaping.derived)))
    else:
        return NO_PROOF
    holds = all(weight >= 0 and _follows_signs(term, signs) for weight, term in terms_of(shaped.function))
    return _PROVED if holds else _WRONG_SIGN


def _signs_through_basis(shaping: Shaping, encoder: NativeEncoder, claim: Claim) -> Array | None:
    """The sign that the learner must follow in each input, or None if a basis function rules a proof out."""
    shape, schema = claim.constraint, claim.schema
    if not all(obeys(function, shape, schema) for function in shaping.linear.functions):
        return None
    signs = [0] * len(encoder.sources)
    for function in shaping.derived.functions:
        may_rise = obeys(function, shape, schema)
        may_fall = obeys(function.mirrored(), shape, schema)
        if needs_linearity(function, shape, schema) or not (may_rise or may_fall):
            return None
        signs.append(int(may_rise) - int(may_fall))
    return np.array(signs)


def _follows_signs(term: Any, signs: Array) -> bool:
    """Whether a term never goes against an input's sign, and has no coefficient below 0."""
    if type(term) is SymmetricTrees:
        return table_follows_signs(term, signs)
    if type(term) is Trees:
        return term.divisor > 0 and not (signs.any() and term.breaks(signs).any())
    if type(term) is LookupNetworks:
        return lookup_follows_signs(term, signs)
    if type(term) is CoefficientTrees:
        has_signs = (term.coefficients >= 0).all() and (term.shared >= 0).all()
        return bool(has_signs) and all(table_follows_signs(trees, signs) for trees in term.ends)
    if type(term) is CoefficientNetworks:
        return all((mixes >= 0).all() for mixes in term.mixes) and lookup_follows_signs(term.networks, signs)
    return False
