"""The data of a master problem, and the six losses."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Totals
from mt_bench.constraints.rules.compiled import CompiledRule

Loss = Literal["mse", "mae", "hamming", "cross_entropy", "reversed_cross_entropy", "symmetric_cross_entropy"]
LOSSES = ("mse", "mae", "hamming", "cross_entropy", "reversed_cross_entropy", "symmetric_cross_entropy")
HARD_LOSSES = ("hamming", "cross_entropy")  # their targets are classes, not probabilities
CLIP = 1e-3  # keeps logarithms finite


@dataclass(frozen=True)
class FeasibleSet:
    """`inequalities @ z <= limits` over all rows, and `totals` and `rules` over the real rows, which come first.

    z has one column in regression and for two classes (the positive class), and otherwise one for each class.
    The rules are on the scale of z, and bind `rule_gain * z + rule_offset`. Beside rules, the real rows' z lie in
    `z_range`.
    """

    inequalities: sparse.csr_array
    totals: tuple[Totals, ...] = ()
    n_classes: int = 0
    names: tuple[str, ...] = ()
    limits: Array | float = 0.0
    rules: tuple[CompiledRule, ...] = ()
    rule_gain: float = 1.0
    rule_offset: Array | float = 0.0
    z_range: tuple[float, float] = (-math.inf, math.inf)

    @property
    def binds_real_rows(self) -> bool:
        """Whether it asks for more than its inequalities."""
        return bool(self.totals or self.rules)


@dataclass(frozen=True)
class Term:
    """`sum(weights * loss(z, reference))` over the rows."""

    reference: Array
    weights: Array

    def scaled(self, factor: float) -> "Term":
        return Term(self.reference, self.weights * factor)

    def value(self, loss: Loss, targets: Array) -> float:
        """The sum, where z is `targets`."""
        if loss == "mse":
            losses = (targets - self.reference) ** 2
        elif loss == "mae":
            losses = np.abs(targets - self.reference)
        else:
            probabilities = per_class(targets)
            losses = probabilities * class_costs(loss, self.reference)
            if loss not in HARD_LOSSES:
                losses = losses - per_class(self.reference) * np.log(np.maximum(probabilities, CLIP))
        return float(self.weights @ losses.sum(axis=1))


Budget = tuple[Term, float]  # a term, and the limit on its value


@dataclass(frozen=True)
class Solution:
    """The new targets, and how they were found."""

    targets: Array
    solver: str
    status: str = "optimal"
    step: Literal["alpha", "beta", "projection"] = "alpha"


def per_class(probabilities: Array) -> Array:
    """With a column for each class, also where there are two."""
    if probabilities.shape[1] == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities


def class_costs(loss: Loss, reference: Array) -> Array:
    """The part of a classification loss that is linear in z: what each class costs each row."""
    if loss == "hamming":
        return 1 - per_class(reference)
    if loss == "reversed_cross_entropy":
        return np.zeros_like(per_class(reference))
    return np.asarray(-np.log(np.clip(per_class(reference), CLIP, 1 - CLIP)))


def blend(terms: list[Term]) -> Term:
    """One term with the same minimiser as the sum, for the MSE and the reversed cross-entropy."""
    weights = sum((term.weights for term in terms), np.zeros(1))
    weighted_references = sum(term.weights[:, None] * term.reference for term in terms)
    return Term(weighted_references / weights[:, None], weights)


def summed_costs(loss: Loss, terms: list[Term]) -> Array:
    """The weighted `class_costs` of all terms."""
    return np.sum([term.weights[:, None] * class_costs(loss, term.reference) for term in terms], axis=0)
