"""The activations of the dense network, for its compiled training and prediction alike."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.models.arrays import for_kernel

ACTIVATION_CODES = {"relu": 0, "silu": 1, "tanh": 2}

_RELU, _SILU, _TANH = ACTIVATION_CODES.values()
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)

# Sums may be reordered, so that loops use vector instructions. NaN and infinity must survive, to show divergence.
compiled = kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def packed(array: Array) -> Array:
    """The one form of array that the kernels are compiled for."""
    return for_kernel(array, np.float32)


@compiled
def sigmoid(x: Any, one: Any) -> Any:
    """Right to about 2e-7, in the precision of `one`. Unlike `math.exp` it vectorises.

    exp(x/8) is (even + odd) / (even - odd), by Padé, and that ratio rises all the way.
    """
    real = type(one)
    t = min(max(x, real(-20)), real(20)) * real(1 / 8)
    even = one + t * t * real(1 / 10)
    odd = t * (real(1 / 2) + t * t * real(1 / 120))
    numerator = even + odd
    denominator = even - odd
    for _ in range(3):
        numerator *= numerator
        denominator *= denominator
    return numerator / (numerator + denominator)


@compiled
def activate(layer: Array, bias: Array, slopes: Array, activation: int) -> None:
    """Add the bias and apply the activation in place. `slopes` gets the derivative."""
    for row in range(len(layer)):
        values = layer[row]
        row_slopes = slopes[row]
        if activation == _RELU:
            for unit in range(len(bias)):
                x = values[unit] + bias[unit]
                values[unit] = _ZERO if x < 0 else x
                row_slopes[unit] = _ONE if x > 0 else _ZERO
        elif activation == _SILU:
            for unit in range(len(bias)):
                x = values[unit] + bias[unit]
                gate = sigmoid(x, _ONE)
                values[unit] = x * gate
                row_slopes[unit] = gate * (_ONE + x * (_ONE - gate))
        else:
            for unit in range(len(bias)):
                y = _TWO * sigmoid(_TWO * (values[unit] + bias[unit]), _ONE) - _ONE
                values[unit] = y
                row_slopes[unit] = _ONE - y * y
