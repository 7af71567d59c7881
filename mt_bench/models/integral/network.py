"""The integral network. With z the free features and Gⱼ the term of constrained feature j, its score is

    offset(z) + Σⱼ Gⱼ(xⱼ, z) + Σₘ vₘ · tanh(bₘ(z) + Σⱼ aⱼₘ · Gⱼ(xⱼ, z)),     a, v > 0

The last sum lets monotone features interact and rises in every Gⱼ. It would bend a curved term, so it takes none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from mt_bench.arrays import Array, Tensor
from mt_bench.engines.tensorflow.backend import tensorflow
from mt_bench.engines.tensorflow.loop import Objective
from mt_bench.models import dense
from mt_bench.models.integral import integrand
from mt_bench.models.integral.terms import Terms
from mt_bench.schema.encoding import input_columns

_UNITS, _MIXERS = 12, 8
_COUPLING = 0.1  # damps the dense network's say in the integrand, so that rows share a shape unless the data object
_PREDICTION_ROWS = 512


def starting_levels(per_row: Mapping[str, Array], targets: Array) -> Array:
    """A constant for each integrand, from a linear fit to standardised targets.

    An integrand that starts far too high comes down only where rows are dense, and stays too steep in the tails.
    """
    if "quadrature" not in per_row:
        return np.zeros(0)
    terms = per_row["quadrature"].sum(axis=2)
    design = np.hstack([terms, per_row["inputs"]], dtype=float)
    slopes = Ridge().fit(design, targets[:, 0] / (targets.std() or 1.0)).coef_[: terms.shape[1]]
    # With few rows, a slope near 0 may be chance. So the floor shrinks as a standard error does.
    return np.asarray(np.clip(slopes, 0.3 / np.sqrt(len(design)), 1.0))


def initial_parameters(
    terms: Terms, hidden: Sequence[int], offset: float, levels: Array | float, rng: np.random.Generator
) -> list[Array]:
    """The dense network's weights, the integrands' units, the nodeless slots' biases, and a and v before softplus."""
    n_terms, n_mixed = len(terms.terms), sum(not term.curved for term in terms.terms)
    n_mixed = n_mixed if n_mixed > 1 else 0
    n_outputs = 1 + n_terms * _UNITS + (_MIXERS if n_mixed else 0)
    weights = integrand.initial_dense([len(input_columns(terms.schema)), *hidden, n_outputs], rng)
    weights[-1][0] = offset
    if n_mixed:
        weights[-1][-_MIXERS:] = np.linspace(-2, 2, _MIXERS)
    mixing = np.vstack([rng.normal(size=(n_mixed, _MIXERS)), np.full(_MIXERS, -3.0)])
    units = integrand.initial_units([term.span for term in terms.terms], _UNITS, level=levels, sharpness=0.7)
    return [*weights, units, np.zeros((n_terms, terms.n_slots)), mixing]


def scores(ops: integrand.Ops, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> Tensor:
    """(rows, 1) scores, from the arrays of `Terms.arrays`."""
    *weights, units, biases, mixing = parameters
    outputs = ops.dense(weights, batch["inputs"], integrand.ACTIVATION)
    if "quadrature" not in batch:
        return outputs
    conditioning = _COUPLING * outputs[:, 1 : 1 + units.shape[1] * units.shape[2]]
    logits = integrand.logits(ops, units, conditioning, batch["places"]) + biases * batch["nodeless"]
    integrals = ops.sum(ops.softplus(logits) * batch["quadrature"], 2)
    total = outputs[:, :1] + ops.sum(integrals, 1)[:, None]
    if n_mixed := mixing.shape[0] - 1:
        positive = ops.softplus(mixing)
        mixed = ops.tanh(integrals[:, :n_mixed] @ positive[:-1] + outputs[:, -mixing.shape[1] :])
        total += ops.sum(mixed * positive[-1], 1)[:, None]
    return total


def predict(parameters: Sequence[Array], per_row: Mapping[str, Array], shared: Mapping[str, Array]) -> Array:
    """`scores` in NumPy and float64, a bounded number of rows at a time."""
    exact = [parameter.astype(np.float64) for parameter in parameters]
    result = np.empty((len(per_row["inputs"]), 1))
    for start in range(0, len(result), _PREDICTION_ROWS):
        part = slice(start, start + _PREDICTION_ROWS)
        result[part] = scores(integrand.NUMPY, exact, {**{name: a[part] for name, a in per_row.items()}, **shared})
    return result


@dataclass(frozen=True)
class SupervisedIntegral(Objective):
    row_loss: dense.RowLoss

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        predicted = scores(integrand.tensorflow_ops(), parameters, batch)
        loss = tensorflow().reduce_sum(batch["weight"] * dense.row_losses(predicted, batch["targets"], self.row_loss))
        return loss, [loss]
