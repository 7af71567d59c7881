"""The integral network. With z the free features and Gⱼ the term of constrained feature j, its score is

    offset(z) + Σⱼ Gⱼ(xⱼ, z) + Σₘ vₘ · tanh(bₘ(z) + Σⱼ aⱼₘ · Gⱼ(xⱼ, z)),     a, v > 0

The last sum lets monotone features interact and rises in every Gⱼ. It would bend a curved term, so it takes none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.models.integral import integrand
from mt_bench.models.integral.terms import Terms
from mt_bench.schema.states import States

_COUPLING = 0.1  # damps the dense network's effect on the integrand, so that rows start out with one shape
_ROWS_AT_ONCE = 8192  # that are encoded together
_PREDICTION_ROWS = 512  # and that pass through a network together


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
    n_mixed = mixing.shape[0] - 1
    if n_mixed:
        positive = ops.softplus(mixing)
        mixed = ops.tanh(integrals[:, :n_mixed] @ positive[:-1] + outputs[:, -mixing.shape[1] :])
        total += ops.sum(mixed * positive[-1], 1)[:, None]
    return total


def predict(parameters: Sequence[Array], per_row: Mapping[str, Array], shared: Mapping[str, Array]) -> Array:
    """`scores` in NumPy and float64, a bounded number of rows at a time."""
    exact = [parameter.astype(np.float64) for parameter in parameters]
    result = np.empty((len(per_row["inputs"]), 1))
    for start in range(0, len(result), _PREDICTION_ROWS):
        rows = slice(start, start + _PREDICTION_ROWS)
        batch = {name: array[rows] for name, array in per_row.items()}
        result[rows] = scores(integrand.NUMPY, exact, {**batch, **shared})
    return result


@dataclass(frozen=True)
class IntegralNetworks:
    """The mean of integral networks that share their terms."""

    terms: Terms
    networks: tuple[list[Array], ...]

    @property
    def states(self) -> tuple[States, ...]:
        return self.terms.free_encoder.states

    def predict(self, rows: Array) -> Array:
        total = np.zeros((len(rows), 1))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            per_row, shared = self.terms.arrays(rows[start : start + _ROWS_AT_ONCE])
            for parameters in self.networks:
                total[start : start + _ROWS_AT_ONCE] += predict(parameters, per_row, shared)
        return total / len(self.networks)
