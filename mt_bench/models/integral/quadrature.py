"""Quadrature rules: for each x, the nodes t and weights w with which an integral of f is `sum(w * f(t))`.

Two integrals are offered, both 0 at the origin:

    rising   F(x) = ∫₀ˣ f(t) dt,              with f held constant beyond the span's ends
    concave  F(x) = ∫₀ˣ ∫ₐᵁ f(b) db da,       with f = 0 beyond them, and U the upper end

The weights do not depend on f, so they are computed once, outside the training loop.
"""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.interpolate import make_interp_spline

from mt_bench._utils.arrays import Array

Quadrature = Literal["trapezoid", "clenshaw-curtis"]
QUADRATURES = ("trapezoid", "clenshaw-curtis")


@dataclass(frozen=True)
class Span:
    """A standardised range around 0, fixed at fit time, and the number of nodes that its rules use."""

    low: float
    high: float
    size: int

    @property
    def knots(self) -> Array:
        """Evenly spaced in asinh, so that an outlier or a wide bound does not starve the centre."""
        return np.sinh(np.linspace(np.arcsinh(self.low), np.arcsinh(self.high), self.size))

    def rule(self, x: Array, quadrature: Quadrature, *, concave: bool = False) -> tuple[Array, Array]:
        """The nodes and the weights. Both are (rows, size), but nodes that all rows share are (1, size)."""
        if quadrature == "trapezoid":
            weights = self._trapezoid_concave(x) if concave else self._trapezoid_rising(x)
            return self.knots[None], weights
        inside = np.clip(x, self.low, self.high)
        if not concave:
            nodes, weights = _clenshaw_curtis(0.0, inside, self.size)
            weights[:, -1] += x - inside
            return nodes, weights
        # By parts, the double integral is ∫₀ˣ b·f(b) db + x·∫ₓᵁ f(b) db.
        near, near_weights = _clenshaw_curtis(0.0, inside, self.size // 2)
        far, far_weights = _clenshaw_curtis(inside, self.high, self.size - self.size // 2)
        return np.hstack([near, far]), np.hstack([near * near_weights, x[:, None] * far_weights])

    def interpolation(self, x: Array) -> Array:
        """The weights that give f(x) from f at the knots: the derivative of the trapezoid rule's rising integral."""
        return np.asarray(_hats(self, 0)(np.clip(x, self.low, self.high)))

    def solve(self, integrand: Array, integral: Array) -> Array:
        """The x at which the trapezoid rule's rising integral has the given value, for f > 0 at the knots."""
        knots = self.knots
        rows = np.arange(len(integral))
        at_knots = integrand @ self._trapezoid_rising(knots).T
        inside = np.clip(integral, at_knots[:, 0], at_knots[:, -1])
        left = (at_knots[:, 1:-1] <= inside[:, None]).sum(axis=1)
        rest = inside - at_knots[rows, left]
        slope = integrand[rows, left]
        bend = (integrand[rows, left + 1] - slope) / np.diff(knots)[left]
        # The root of slope·h + bend·h²/2 = rest, in the form that stays accurate when bend is 0.
        step = 2 * rest / (slope + np.sqrt(np.maximum(slope**2 + 2 * bend * rest, 0)))
        end_slope = np.where(integral < inside, integrand[:, 0], integrand[:, -1])
        return np.asarray(knots[left] + step + (integral - inside) / end_slope)

    def _trapezoid_rising(self, x: Array) -> Array:
        once = _hats(self, 1)
        weights = once(np.clip(x, self.low, self.high)) - once(0.0)
        weights[:, 0] += np.minimum(x - self.low, 0)
        weights[:, -1] += np.maximum(x - self.high, 0)
        return np.asarray(weights)

    def _trapezoid_concave(self, x: Array) -> Array:
        areas = _hats(self, 1)(self.high)
        twice = _hats(self, 2)
        capped = np.minimum(x, self.high)
        return np.asarray(capped[:, None] * areas - twice(np.maximum(capped, self.low)) + twice(0.0))


@functools.lru_cache(maxsize=256)
def _hats(span: Span, times: int) -> Any:
    """Each knot's hat function, integrated `times` times from the span's low end."""
    hats = make_interp_spline(span.knots, np.eye(span.size), k=1)
    return hats.antiderivative(times) if times else hats


def _clenshaw_curtis(start: Array | float, stop: Array | float, size: int) -> tuple[Array, Array]:
    points, weights = _chebyshev_rule(size)
    half = np.subtract(stop, start)[:, None] / 2
    return np.reshape(start, (-1, 1)) + half * (points + 1), half * weights


@functools.cache
def _chebyshev_rule(size: int) -> tuple[Array, Array]:
    """Chebyshev's extreme points on [-1, 1], and the weights that are exact for a degree under `size`."""
    points = -np.cos(np.linspace(0, np.pi, size))
    integrals = [0.0 if degree % 2 else 2 / (1 - degree**2) for degree in range(size)]
    return points, np.linalg.solve(chebvander(points, size - 1).T, integrals)
