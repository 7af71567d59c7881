"""The dense network: plain arrays, evaluated in NumPy, or in TensorFlow as a part of another objective."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from mt_bench.arrays import Array, Tensor
from mt_bench.engines.tensorflow.backend import tensorflow

Activation = Literal["relu", "silu", "tanh"]
ACTIVATIONS = ("relu", "silu", "tanh")
# "cross_entropy" and "brier" take logits and probability targets; "brier" is the MSE of the probabilities.
RowLoss = Literal["mse", "mae", "cross_entropy", "brier"]

_PREDICTION_ROWS = 1024  # small enough for the hidden layers to stay in cache


def initial_weights(sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """Glorot-uniform matrices and zero biases, alternating."""
    weights: list[Array] = []
    for n_in, n_out in pairwise(sizes):
        limit = np.sqrt(6 / (n_in + n_out))
        weights += [rng.uniform(-limit, limit, (n_in, n_out)).astype(np.float32), np.zeros(n_out, np.float32)]
    return weights


def forward(weights: Sequence[Tensor], inputs: Tensor, activation: Activation) -> Tensor:
    """The network on a (rows, inputs) tensor."""
    tf = tensorflow()
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        inputs = inputs @ matrix + bias
        inputs = inputs * tf.sigmoid(inputs) if activation == "silu" else getattr(tf.nn, activation)(inputs)
    return inputs @ weights[-2] + weights[-1]


def predict(weights: Sequence[Array], inputs: Array, activation: Activation) -> Array:
    """The same function as `forward` in NumPy, so that a fitted model never needs TensorFlow."""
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


def probabilities(scores: Tensor) -> Tensor:
    """One column of logits gives the positive class's probability; several give a softmax."""
    tf = tensorflow()
    return tf.sigmoid(scores) if scores.shape[-1] == 1 else tf.nn.softmax(scores)


def row_losses(scores: Tensor, targets: Tensor, loss: RowLoss) -> Tensor:
    """Each row's loss, for (rows, outputs) scores and targets."""
    tf = tensorflow()
    if loss == "cross_entropy":
        if scores.shape[-1] == 1:
            return tf.reduce_sum(tf.nn.softplus(scores) - targets * scores, axis=1)
        return -tf.reduce_sum(targets * tf.nn.log_softmax(scores), axis=1)
    errors = (probabilities(scores) if loss == "brier" else scores) - targets
    return tf.reduce_sum(tf.abs(errors) if loss == "mae" else errors * errors, axis=1)
