"""The dense network's outputs in float32, several times as fast as `dense.predict`, for grids."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import ACTIVATION_CODES, activate, compiled, packed
from mt_bench.models.kernels.products import multiply

_AT_ONCE = 64  # rows or points, so that the layers stay in the fastest cache
_LARGEST = 1e15  # of an input, so that no sum overflows


def predict_crossed(weights: Sequence[Array], activation: str, rows: Array, points: Array, varied: Array) -> Array:
    """The first output for each row and point. The inputs marked in `varied` come from `points`, the rest from `rows`.

    The first layer is a sum over the inputs, so its part for the rows and its part for the points are each worked
    out once. A row takes the same operations whatever rows come with it, so rounding cannot make it disagree with
    itself, which would break a guarantee.
    """
    if len(varied) != len(weights[0]) or len(weights[-1]) != 1:
        raise ValueError(f"A grid needs a network with {len(varied)} inputs and one output.")
    fixed_inputs = packed(rows[:, ~varied].clip(-_LARGEST, _LARGEST))
    fixed_matrix = packed(weights[0][~varied])
    point_sums = packed(points[:, varied].clip(-_LARGEST, _LARGEST) @ weights[0][varied])
    later, sizes = _later_layers(weights)
    return _predict_crossed(fixed_inputs, fixed_matrix, point_sums, later, sizes, ACTIVATION_CODES[activation])


def _later_layers(weights: Sequence[Array]) -> tuple[Array, Array]:
    """All weights after the first matrix as one flat array, and the layers' sizes."""
    sizes = np.array([len(bias) for bias in weights[1::2]], np.int64)
    return packed(np.concatenate(weights[1:], axis=None)), sizes


@compiled
def _finish(layers: list[Array], slopes: Array, bias: Array, later: Array, activation: int, out: Array) -> None:
    """From the first layer's sums in `layers[0]`, which still lack `bias`, to the outputs."""
    n_rows = len(out)
    offset = len(bias)
    for depth in range(len(layers) - 1):
        n_inputs, n_units = layers[depth].shape[1], layers[depth + 1].shape[1]
        matrix_end = offset + n_inputs * n_units
        activate(layers[depth][:n_rows], bias, slopes, activation)
        matrix = later[offset:matrix_end].reshape(n_inputs, n_units)
        multiply(layers[depth][:n_rows], matrix, layers[depth + 1][:n_rows])
        offset = matrix_end + n_units
        bias = later[matrix_end:offset]
    last = layers[-1]
    for row in range(n_rows):
        for output in range(out.shape[1]):
            out[row, output] = last[row, output] + bias[output]


@compiled
def _predict_crossed(
    fixed_inputs: Array, fixed_matrix: Array, point_sums: Array, later: Array, sizes: Array, activation: int
) -> Array:
    layers = [np.empty((_AT_ONCE, size), np.float32) for size in sizes]
    unused_slopes = np.empty((_AT_ONCE, sizes.max()), np.float32)
    outputs = np.empty((len(fixed_inputs), len(point_sums), 1), np.float32)
    for row in range(len(fixed_inputs)):
        bias = later[: sizes[0]].copy()  # the row's sums are added to the first layer's bias
        for column in range(len(fixed_matrix)):
            for unit in range(len(bias)):
                bias[unit] += fixed_inputs[row, column] * fixed_matrix[column, unit]
        for start in range(0, len(point_sums), _AT_ONCE):
            batch = point_sums[start : start + _AT_ONCE].ravel()
            first_layer = layers[0].ravel()
            for index in range(len(batch)):
                first_layer[index] = batch[index]
            _finish(layers, unused_slopes, bias, later, activation, outputs[row, start : start + _AT_ONCE])
    return outputs[:, :, 0]
