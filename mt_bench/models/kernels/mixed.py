"""Layers that mix plain, monotone and free units."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.products import multiply

_AT_ONCE = 64  # points, so that the layers stay in the fastest cache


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
            y = two * sigmoid(two * (values[at] + bias[at]), one) - one
            values[at], slope[at] = y, one - y * y
        for at in range(split, width if is_relu else split):
            x = values[at] + bias[at]
            values[at], slope[at] = (one - one if x < 0 else x), (one if x > 0 else one - one)
        for at in range(split, split if is_relu else width):
            x = values[at] + bias[at]
            gate = sigmoid(x, one)
            values[at], slope[at] = x * gate, gate * (one + x * (one - gate))
        for at in range(n_plain):
            values[len(bias) - n_plain + at], slope[len(bias) - n_plain + at] = plain[at], one


@compiled
def finish_crossed(rows: Array, points: Array, later: Array, sizes: Array, n_monotone: Array, is_relu: bool) -> Array:
    """The output for each pair of first-layer sums, one from `rows` and one from `points`. `later` is flat."""
    layers = [np.empty((_AT_ONCE, size), np.float32) for size in sizes]
    spare, outputs = np.empty((1, sizes.max()), np.float32), np.empty((len(rows), len(points)), np.float32)
    for row in range(len(rows)):
        for start in range(0, len(points), _AT_ONCE):
            source, copy, bias, used = points[start : start + _AT_ONCE].ravel(), layers[0].ravel(), rows[row], 0
            count = len(source) // sizes[0]
            for at in range(len(source)):
                copy[at] = source[at]
            for n in range(len(sizes) - 1):
                end = used + sizes[n] * sizes[n + 1]
                activate(layers[n][:count], bias, n_monotone[n], np.intp(n == 0), is_relu, spare)
                multiply(layers[n][:count], later[used:end].reshape(sizes[n], sizes[n + 1]), layers[n + 1][:count])
                bias, used = later[end : end + sizes[n + 1]], end + sizes[n + 1]
            for at in range(count):
                outputs[row, start + at] = layers[-1][at, 0] + bias[0] + layers[0][at, -1]
    return outputs
