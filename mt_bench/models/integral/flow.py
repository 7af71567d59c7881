"""The flow's map: zᵢ = offsetᵢ(x₁..xᵢ₋₁) + ∫₀^xᵢ f(t, x₁..xᵢ₋₁) dt, on standardised columns.

One dense network serves all columns. Masks (Germain et al., "MADE", 2015) hide columns i and later from output i.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.models.integral import integrand
from mt_bench.models.integral.quadrature import Span

_COUPLING = 0.3  # damps the earlier columns' effect on the integrand, which sums over many units
_MIN_SLOPE = 1e-3  # keeps the map onto the whole line, and its inverse well conditioned


@dataclass(frozen=True)
class FlowLayout:
    """What is fixed before training: each column's knots, and the arrays that all rows share, the masks among them."""

    spans: Sequence[Span]
    shared: Mapping[str, Array]

    def arrays(self, x: Array, dtype: type = np.float64) -> dict[str, Array]:
        """What `forward_with` reads for each row: the weights that give the integral up to x, and f at x."""
        columns = list(zip(self.spans, x.T, strict=True))
        quadrature = [span.rule(values, "trapezoid")[1] for span, values in columns]
        interpolation = [span.interpolation(values) for span, values in columns]
        return {
            "inputs": x,
            "quadrature": np.stack(quadrature, axis=1, dtype=dtype),
            "interpolation": np.stack(interpolation, axis=1, dtype=dtype),
        }

    def forward(self, parameters: Sequence[Array], x: Array) -> tuple[Array, Array]:
        """z and the Jacobian's diagonal."""
        return forward_with(integrand.NUMPY, parameters, {**self.arrays(x), **self.shared})

    def inverse(self, parameters: Sequence[Array], z: Array) -> Array:
        """The x that maps to z. Each column needs those before it, so they are solved for in turn."""
        x = np.zeros_like(z)
        for column, span in enumerate(self.spans):
            offsets, slopes = _condition(integrand.NUMPY, parameters, {"inputs": x, **self.shared})
            x[:, column] = span.solve(slopes[:, column], z[:, column] - offsets[:, column])
        return x


def _condition(ops: integrand.Ops, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The offsets, (rows, columns), and the integrand at the knots, (rows, columns, knots)."""
    *weights, units = parameters
    for layer, matrix in enumerate(weights[::2]):
        weights[2 * layer] = matrix * batch[f"mask{layer}"]
    outputs = ops.dense(weights, batch["inputs"], integrand.ACTIVATION)
    n_columns = units.shape[1]
    logits = integrand.logits(ops, units, _COUPLING * outputs[:, n_columns:], batch["places"])
    return outputs[:, :n_columns], ops.softplus(logits) + _MIN_SLOPE


def forward_with(
    ops: integrand.Ops, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """z and the Jacobian's diagonal, in NumPy or in TensorFlow."""
    offsets, slopes = _condition(ops, parameters, batch)
    z = offsets + ops.sum(slopes * batch["quadrature"], 2)
    diagonal = ops.sum(slopes * batch["interpolation"], 2)
    return z, diagonal


def log_density(ops: integrand.Ops, z: Tensor, slopes: Tensor) -> Tensor:
    """The change of variables from a standard normal z, whose Jacobian is triangular with `slopes` on its diagonal."""
    return ops.sum(ops.log(slopes) - (z * z + math.log(2 * math.pi)) / 2, 1)


@dataclass(frozen=True)
class Flow:
    """A fitted flow. `parameters` are the dense network's matrices and biases in turn, and the integrands' units."""

    layout: FlowLayout
    parameters: list[Array]
