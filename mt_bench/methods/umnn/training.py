"""Where an integral network starts, and the loss that trains it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.models.integral.network import scores
from mt_bench.models.integral.terms import Terms
from mt_bench.training.tensorflow import integrand
from mt_bench.training.tensorflow.backend import tensorflow
from mt_bench.training.tensorflow.loop import TensorLoss

_UNITS = 12  # of each integrand
_MIXERS = 8  # the units of the layer through which monotone terms interact


def starting_levels(per_row: Mapping[str, Array], targets: Array) -> Array:
    """A constant for each integrand, from a linear fit to standardised targets.

    An integrand that starts far too high comes down only where rows are dense, and stays too steep in the tails.
    """
    if "quadrature" not in per_row:
        return np.zeros(0)
    terms = per_row["quadrature"].sum(axis=2)
    design = np.hstack([terms, per_row["inputs"]], dtype=float)
    standardised = targets[:, 0] / (targets.std() or 1.0)
    slopes = Ridge().fit(design, standardised).coef_[: terms.shape[1]]
    # With few rows, a slope near 0 may be chance. So the floor shrinks as a standard error does.
    return np.asarray(np.clip(slopes, 0.3 / np.sqrt(len(design)), 1.0))


def initial_parameters(
    terms: Terms, hidden: Sequence[int], offset: float, levels: Array | float, rng: np.random.Generator
) -> list[Array]:
    """The dense network's weights, the integrands' units, the biases of the slots that have no node, and the weights
    of the mixing layer before softplus.
    """
    n_terms = len(terms.terms)
    n_monotone = sum(not term.curved for term in terms.terms)
    n_mixed = n_monotone if n_monotone > 1 else 0  # one term has nothing to interact with
    n_outputs = 1 + n_terms * _UNITS + (_MIXERS if n_mixed else 0)
    weights = integrand.initial_dense([len(terms.free_encoder.sources), *hidden, n_outputs], rng)
    weights[-1][0] = offset
    if n_mixed:
        weights[-1][-_MIXERS:] = np.linspace(-2, 2, _MIXERS)
    mixing = np.vstack([rng.normal(size=(n_mixed, _MIXERS)), np.full(_MIXERS, -3.0)])
    units = integrand.initial_units([term.span for term in terms.terms], _UNITS, level=levels, sharpness=0.7)
    return [*weights, units, np.zeros((n_terms, terms.n_slots)), mixing]


@dataclass(frozen=True)
class SupervisedIntegral(TensorLoss):
    objective: Any  # `Objective.for_graphs`

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        tf = tensorflow()
        predicted = scores(integrand.tensorflow_ops(), parameters, batch)
        loss = tf.reduce_sum(batch["weight"] * self.objective.tensor_losses(tf, predicted, batch["targets"]))
        return loss, [loss]
