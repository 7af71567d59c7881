"""The dense network's outputs in float32, several times as fast as `dense.predict`, for probes and grids."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation
from mt_bench.models.kernels.activations import ACTIVATION_CODES, activate, compiled, packed
from mt_bench.models.kernels.products import multiply

_AT_ONCE = 64  # rows or points, so that the layers stay in the fastest cache
_LARGEST = 1e15  # of an input, so that no sum overflows


def predict(weights: Sequence[Array], inputs: Array, activation: Activation) -> Array:
    if inputs.shape[1] != len(weights[0]):
        raise ValueError(f"The network takes {len(weights[0])} inputs, not {inputs.shape[1]}.")
    return _predict(packed(inputs), packed(weights[0]), *_later_layers(weights, activation)).astype(float)


def predict_crossed(
    weights: Sequence[Array], activation: Activation, rows: Array, points: Array, varied: Array
) -> Array:
    """The first output for each row and point. The inputs marked in `varied` come from `points`, the rest from `rows`.

    The first layer is a sum over the inputs, so its part for the rows and its part for the points are each worked
    out once. A row takes the same operations whatever rows come with it, so rounding cannot make it disagree with
    itself, which would break a guarantee.
    """
    if len(varied) != len(weights[0]) or len(weights[-1]) != 1:
        raise ValueError(f"A grid needs a network with {len(varied)} inputs and one output.")
    held, first = rows[:, ~varied].clip(-_LARGEST, _LARGEST), weights[0][~varied]
    shifts = points[:, varied].clip(-_LARGEST, _LARGEST) @ weights[0][varied]
    return _predict_crossed(packed(held), packed(first), packed(shifts), *_later_layers(weights, activation))


def _later_layers(weights: Sequence[Array], activation: Activation) -> tuple[Array, Array, int]:
    """All weights after the first matrix as one flat array, the layers' sizes, and the activation's code."""
    sizes = np.array([len(bias) for bias in weights[1::2]], np.int64)
    return packed(np.concatenate(weights[1:], axis=None)), sizes, ACTIVATION_CODES[activation]


@compiled
def _finish(layers: list[Array], spare: Array, bias: Array, later: Array, activation: int, out: Array) -> None:
    """From the first layer's sums in `layers[0]`, which still lack `bias`, to the outputs."""
    count, used = len(out), len(bias)
    for n in range(len(layers) - 1):
        n_in, n_out = layers[n].shape[1], layers[n + 1].shape[1]
        end = used + n_in * n_out
        activate(layers[n][:count], bias, spare, activation)
        multiply(layers[n][:count], later[used:end].reshape(n_in, n_out), layers[n + 1][:count])
        bias, used = later[end : end + n_out], end + n_out
    last = layers[-1]
    for row in range(count):
        for at in range(out.shape[1]):
            out[row, at] = last[row, at] + bias[at]


@compiled
def _predict(inputs: Array, first: Array, later: Array, sizes: Array, activation: int) -> Array:
    layers = [np.empty((_AT_ONCE, size), np.float32) for size in sizes]
    spare, outputs = np.empty((_AT_ONCE, sizes.max()), np.float32), np.empty((len(inputs), sizes[-1]), np.float32)
    for start in range(0, len(inputs), _AT_ONCE):
        part = inputs[start : start + _AT_ONCE]
        multiply(part, first, layers[0][: len(part)])
        _finish(layers, spare, later[: sizes[0]], later, activation, outputs[start : start + _AT_ONCE])
    return outputs


@compiled
def _predict_crossed(held: Array, first: Array, shifts: Array, later: Array, sizes: Array, activation: int) -> Array:
    layers = [np.empty((_AT_ONCE, size), np.float32) for size in sizes]
    spare, outputs = np.empty((_AT_ONCE, sizes.max()), np.float32), np.empty((len(held), len(shifts), 1), np.float32)
    for row in range(len(held)):
        bias = later[: sizes[0]].copy()
        for column in range(len(first)):
            for at in range(len(bias)):
                bias[at] += held[row, column] * first[column, at]
        for start in range(0, len(shifts), _AT_ONCE):
            source, copy = shifts[start : start + _AT_ONCE].ravel(), layers[0].ravel()
            for at in range(len(source)):
                copy[at] = source[at]
            _finish(layers, spare, bias, later, activation, outputs[row, start : start + _AT_ONCE])
    return outputs[:, :, 0]
