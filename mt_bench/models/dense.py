"""The dense network as plain arrays, evaluated in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array

Activation = Literal["relu", "silu", "tanh"]
ACTIVATIONS = ("relu", "silu", "tanh")

_PREDICTION_ROWS = 1024  # small enough for the hidden layers to stay in cache


def predict(weights: Sequence[Array], inputs: Array, activation: Activation) -> Array:
    """The network on (rows, inputs), in the precision of `inputs`."""
    weights = [array.astype(inputs.dtype, copy=False) for array in weights]
    outputs = np.empty((len(inputs), len(weights[-1])))
    for start in range(0, len(inputs), _PREDICTION_ROWS):
        layer = inputs[start : start + _PREDICTION_ROWS]
        for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            layer = layer @ matrix
            layer += bias
            if activation == "relu":
                np.maximum(layer, 0, out=layer)
            elif activation == "silu":
                layer *= 0.5
                layer += layer * np.tanh(layer)  # x·sigmoid(x), without overflow
            else:
                np.tanh(layer, out=layer)
        outputs[start : start + _PREDICTION_ROWS] = layer @ weights[-2] + weights[-1]
    return outputs


def layer_sizes(weights: Sequence[Array]) -> list[int]:
    """The number of inputs and then of each layer's units, for matrices and biases in turn."""
    return [len(weights[0]), *map(len, weights[1::2])]


def layers_fit(weights: Sequence[Array]) -> bool:
    """Whether each matrix and bias has the shape that the layer before it calls for."""
    shapes: list[tuple[int, ...]] = []
    for n_inputs, n_units in pairwise(layer_sizes(weights)):
        shapes += [(n_inputs, n_units), (n_units,)]
    return [array.shape for array in weights] == shapes


@dataclass(frozen=True)
class Networks:
    """The mean of dense networks. Each is its activation, and its matrices and biases in turn."""

    members: tuple[tuple[Activation, list[Array]], ...]

    def __post_init__(self) -> None:
        """The kernels do not check their indices, and these arrays may come from a file."""
        if not all(layers_fit(weights) for _, weights in self.members):
            raise ValueError("The arrays do not describe a dense network.")

    def predict(self, inputs: Array) -> Array:
        scores = [predict(weights, inputs, activation) for activation, weights in self.members]
        return np.asarray(np.mean(scores, axis=0))

    def predict_crossed(self, rows: Array, points: Array, varied: Array) -> Array:
        """The first output for each row and point, in float32. The `varied` inputs come from the point."""
        from mt_bench.models.kernels.networks import predict_crossed

        total = np.zeros((len(rows), len(points)))
        for activation, weights in self.members:
            total += predict_crossed(weights, activation, rows, points, varied)
        return total / len(self.members)
