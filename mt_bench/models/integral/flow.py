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

_COUPLING = 0.3  # damps the earlier columns' say in the integrand, which sums over many units
_MIN_SLOPE = 1e-3  # keeps the map onto the whole line, and its inverse well conditioned


@dataclass(frozen=True)
class FlowLayout:
    """What is fixed before training: each column's knots, and the arrays that all rows share, the masks among them."""

    spans: Sequence[Span]
    shared: Mapping[str, Array]

    def arrays(self, x: Array, dtype: type = np.float64) -> dict[str, Array]:
        columns = list(zip(self.spans, x.T, strict=True))
        return {
            "inputs": x,
            "quadrature": np.stack([span.rule(own, "trapezoid")[1] for span, own in columns], axis=1, dtype=dtype),
            "interpolation": np.stack([span.interpolation(own) for span, own in columns], axis=1, dtype=dtype),
        }

    def forward(self, parameters: Sequence[Array], x: Array) -> tuple[Array, Array]:
        """z and the Jacobian's diagonal."""
        return forward_with(integrand.NUMPY, parameters, {**self.arrays(x), **self.shared})

    def inverse(self, parameters: Sequence[Array], z: Array) -> Array:
        x = np.zeros_like(z)
        for at, span in enumerate(self.spans):
            offsets, slopes = _condition(integrand.NUMPY, parameters, {"inputs": x, **self.shared})
            x[:, at] = span.solve(slopes[:, at], z[:, at] - offsets[:, at])
        return x


def _condition(ops: integrand.Ops, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The offsets, (rows, columns), and the integrand at the knots, (rows, columns, knots)."""
    *weights, units = parameters
    masked = [weight if at % 2 else weight * batch[f"mask{at // 2}"] for at, weight in enumerate(weights)]
    outputs, width = ops.dense(masked, batch["inputs"], integrand.ACTIVATION), units.shape[1]
    logits = integrand.logits(ops, units, _COUPLING * outputs[:, width:], batch["places"])
    return outputs[:, :width], ops.softplus(logits) + _MIN_SLOPE


def forward_with(
    ops: integrand.Ops, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    offsets, slopes = _condition(ops, parameters, batch)
    return offsets + ops.sum(slopes * batch["quadrature"], 2), ops.sum(slopes * batch["interpolation"], 2)


def log_density(ops: integrand.Ops, z: Tensor, slopes: Tensor) -> Tensor:
    """The change of variables from a standard normal z, whose Jacobian is triangular with `slopes` on its diagonal."""
    return ops.sum(ops.log(slopes) - (z * z + math.log(2 * math.pi)) / 2, 1)


@dataclass(frozen=True)
class Flow:
    layout: FlowLayout
    parameters: list[Array]
