"""The activations of the dense network, for its compiled training and prediction alike."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel

ACTIVATION_CODES = {"relu": 0, "silu": 1, "tanh": 2}

_RELU, _SILU, _TANH = ACTIVATION_CODES.values()
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)

# Sums may be reordered, so that loops use vector instructions. NaN and infinity must survive, to show divergence.
compiled = kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def packed(array: Array) -> Array:
    """The one form of array that the kernels are compiled for."""
    return np.require(array, np.float32, ["C", "W"])


@compiled
def sigmoid(x: Any, one: Any) -> Any:
    """Right to about 2e-7, in the precision of `one`. Unlike `math.exp` it vectorises.

    exp(x/8) is (even + odd) / (even - odd), by Padé, and that ratio rises all the way.
    """
    kind = type(one)
    t = min(max(x, kind(-20)), kind(20)) * kind(1 / 8)
    even, odd = one + t * t * kind(1 / 10), t * (kind(1 / 2) + t * t * kind(1 / 120))
    above, below = even + odd, even - odd
    for _ in range(3):
        above, below = above * above, below * below
    return above / (above + below)


@compiled
def activate(layer: Array, bias: Array, slopes: Array, activation: int) -> None:
    """Add the bias and apply the activation in place. `slopes` gets the derivative."""
    for row in range(len(layer)):
        values, slope = layer[row], slopes[row]
        if activation == _RELU:
            for at in range(len(bias)):
                x = values[at] + bias[at]
                values[at], slope[at] = (_ZERO if x < 0 else x), (_ONE if x > 0 else _ZERO)
        elif activation == _SILU:
            for at in range(len(bias)):
                x = values[at] + bias[at]
                gate = sigmoid(x, _ONE)
                values[at], slope[at] = x * gate, gate * (_ONE + x * (_ONE - gate))
        else:
            for at in range(len(bias)):
                y = _TWO * sigmoid(_TWO * (values[at] + bias[at]), _ONE) - _ONE
                values[at], slope[at] = y, _ONE - y * y
