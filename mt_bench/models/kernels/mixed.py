"""Layers that mix plain, monotone and free units."""

from typing import Any

import numpy as np

from mt_bench.arrays import Array
from mt_bench.models.kernels.activations import compiled


@compiled
def _gate(x: Any, one: Any) -> Any:
    """The sigmoid to about 2e-7, in the precision of `one`. The ratio that stands for exp(x/8) rises all the way."""
    kind = type(one)
    t = min(max(x, kind(-20)), kind(20)) * kind(1 / 8)
    even, odd = one + t * t * kind(1 / 10), t * (kind(1 / 2) + t * t * kind(1 / 120))
    above, below = even + odd, even - odd
    for _ in range(3):
        above, below = above * above, below * below
    return above / (above + below)


@compiled
def activate(layer: Array, bias: Array, n_monotone: int, n_plain: int, is_relu: bool, slopes: Array) -> None:
    """Add the bias. The first `n_monotone` units become its tanh, and the rest its SiLU or ReLU.

    The last `n_plain` stay as they are. `slopes` gets the derivatives, in row 0 alone if it has no more.
    """
    one, width, split = layer.dtype.type(1), np.uintp(len(bias)), np.uintp(n_monotone)
    two, plain = one + one, np.empty(n_plain, layer.dtype)
    for row in range(len(layer)):
        values, slope = layer[row], slopes[min(row, len(slopes) - 1)]
        for at in range(n_plain):
            plain[at] = values[len(bias) - n_plain + at] + bias[len(bias) - n_plain + at]
        for at in range(split):
            y = two * _gate(two * (values[at] + bias[at]), one) - one
            values[at], slope[at] = y, one - y * y
        for at in range(split, width if is_relu else split):
            x = values[at] + bias[at]
            values[at], slope[at] = (one - one if x < 0 else x), (one if x > 0 else one - one)
        for at in range(split, split if is_relu else width):
            x = values[at] + bias[at]
            gate = _gate(x, one)
            values[at], slope[at] = x * gate, gate * (one + x * (one - gate))
        for at in range(n_plain):
            values[len(bias) - n_plain + at], slope[len(bias) - n_plain + at] = plain[at], one
