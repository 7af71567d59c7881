"""Layers that mix monotone, free and linear units."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.products import multiply

_AT_ONCE = 64  # points, so that the layers stay in the fastest cache


@compiled
def activate(layer: Array, bias: Array, n_monotone: int, n_linear: int, is_relu: bool, slopes: Array) -> None:
    """Add the bias. The first `n_monotone` units become its tanh, and the rest its SiLU or ReLU.

    The last `n_linear` stay as they are. `slopes` gets the derivatives, in row 0 alone if it has no more.
    """
    one = layer.dtype.type(1)
    two = one + one
    zero = one - one
    width = np.uintp(len(bias))
    first_free = np.uintp(n_monotone)
    first_linear = len(bias) - n_linear
    linear = np.empty(n_linear, layer.dtype)
    for row in range(len(layer)):
        values = layer[row]
        row_slopes = slopes[min(row, len(slopes) - 1)]
        # The linear units are put aside and then put back, so that the loops between cover whole vectors.
        for unit in range(n_linear):
            linear[unit] = values[first_linear + unit] + bias[first_linear + unit]
        for unit in range(first_free):
            y = two * sigmoid(two * (values[unit] + bias[unit]), one) - one
            values[unit] = y
            row_slopes[unit] = one - y * y
        for unit in range(first_free, width if is_relu else first_free):
            x = values[unit] + bias[unit]
            values[unit] = zero if x < 0 else x
            row_slopes[unit] = one if x > 0 else zero
        for unit in range(first_free, first_free if is_relu else width):
            x = values[unit] + bias[unit]
            gate = sigmoid(x, one)
            values[unit] = x * gate
            row_slopes[unit] = gate * (one + x * (one - gate))
        for unit in range(n_linear):
            values[first_linear + unit] = linear[unit]
            row_slopes[first_linear + unit] = one


@compiled
def finish_crossed(rows: Array, points: Array, later: Array, sizes: Array, n_monotone: Array, is_relu: bool) -> Array:
    """The output for each pair of first-layer sums, one from `rows` and one from `points`.

    `later` has the later layers' matrices and biases in turn, as one flat array.
    """
    layers = [np.empty((_AT_ONCE, size), np.float32) for size in sizes]
    unused_slopes = np.empty((1, sizes.max()), np.float32)
    outputs = np.empty((len(rows), len(points)), np.float32)
    for row in range(len(rows)):
        for start in range(0, len(points), _AT_ONCE):
            point_sums = points[start : start + _AT_ONCE].ravel()
            first_layer = layers[0].ravel()
            bias = rows[row]  # the row's sums act as the first layer's bias
            offset = 0
            n_points = len(point_sums) // sizes[0]
            for index in range(len(point_sums)):
                first_layer[index] = point_sums[index]
            for depth in range(len(sizes) - 1):
                n_inputs, n_units = sizes[depth], sizes[depth + 1]
                matrix_end = offset + n_inputs * n_units
                n_linear = np.intp(depth == 0)
                activate(layers[depth][:n_points], bias, n_monotone[depth], n_linear, is_relu, unused_slopes)
                matrix = later[offset:matrix_end].reshape(n_inputs, n_units)
                multiply(layers[depth][:n_points], matrix, layers[depth + 1][:n_points])
                offset = matrix_end + n_units
                bias = later[matrix_end:offset]
            for point in range(n_points):
                outputs[row, start + point] = layers[-1][point, 0] + bias[0] + layers[0][point, -1]
    return outputs
