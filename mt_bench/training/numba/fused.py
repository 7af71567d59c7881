"""Adam steps for the plain dense network, with the backward pass written out.

XLA spends half of a small step between its matrix products. Here, what lies between two of them is one loop over
buffers that are reused. It needs no TensorFlow, and Numba keeps it compiled on disk.
"""

import math

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import activate, compiled
from mt_bench.models.kernels.products import multiply, transpose
from mt_bench.training.adam import BETA_1, BETA_2, EPSILON
from mt_bench.training.numba.losses import row_loss

_ZERO = np.float32(0)
_TINY = np.float32(1e-30)  # the state of an idle weight decays towards subnormal numbers, which are slow


@compiled
def _adam(state: Array, start: int, gradient: Array, size: np.float32, keep: np.float32) -> None:
    stop = start + len(gradient)
    values, means, squares = state[0, start:stop], state[1, start:stop], state[2, start:stop]
    for at in range(len(gradient)):
        mean = means[at] + (gradient[at] - means[at]) * np.float32(1 - BETA_1)
        square = squares[at] + (gradient[at] * gradient[at] - squares[at]) * np.float32(1 - BETA_2)
        value = keep * values[at] - size * mean / (np.sqrt(square) + np.float32(EPSILON))
        values[at] = _ZERO if abs(value) < _TINY else value
        means[at], squares[at] = (_ZERO if abs(mean) < _TINY else mean), max(square, _TINY)


@compiled
def train(
    state: Array,
    sizes: Array,
    activation: int,
    loss: int,
    constants: Array,
    inputs: Array,
    targets: Array,
    weights: Array,
    order: Array,
    share: Array,
    rate: float,
    decays: Array,
    steps_done: int,
) -> float:
    """Take a step on each batch of row numbers in `order`, and return the sum of the batches' losses.

    `state` has three rows, which are updated in place: the flat parameters, and Adam's means and squares.
    `share` has the shape of `order`, and multiplies the rows' weights.
    """
    depth, batch = len(sizes) - 1, order.shape[1]
    layers = [np.empty((batch, size), np.float32) for size in sizes]
    slopes = [np.ones((batch, size), np.float32) for size in sizes]
    gradient, starts = np.empty(state.shape[1], np.float32), np.zeros(2 * depth + 1, np.int64)
    for n in range(depth):
        starts[2 * n + 1] = starts[2 * n] + sizes[n] * sizes[n + 1]
        starts[2 * n + 2] = starts[2 * n + 1] + sizes[n + 1]
    matrices = [state[0, starts[2 * n] : starts[2 * n + 1]].reshape(sizes[n], sizes[n + 1]) for n in range(depth)]
    turned = [np.empty((sizes[n + 1], sizes[n]), np.float32) for n in range(depth)]
    total = 0.0
    for step in range(len(order)):
        for row in range(batch):
            source, copy = inputs[order[step, row]], layers[0][row]
            for at in range(len(source)):
                copy[at] = source[at]
        for n in range(depth):
            multiply(layers[n], matrices[n], layers[n + 1])
            if n + 1 < depth:
                activate(layers[n + 1], state[0, starts[2 * n + 1] : starts[2 * n + 2]], slopes[n + 1], activation)
        for row in range(batch):
            scores, picked = layers[depth][row], order[step, row]
            for at in range(len(scores)):
                scores[at] += state[0, starts[-2] + at]
            weight = weights[picked] * share[step, row]
            total += weight * row_loss(scores, targets[picked], loss, constants)
            for at in range(len(scores)):
                scores[at] *= weight
        # On the way back, each layer's buffer takes the gradient once its values have been used.
        for n in range(depth - 1, -1, -1):
            errors, for_bias = layers[n + 1], gradient[starts[2 * n + 1] : starts[2 * n + 2]]
            for_bias[:] = 0
            for row in range(batch):
                error, slope = errors[row], slopes[n + 1][row]
                for at in range(len(for_bias)):
                    error[at] *= slope[at]
                    for_bias[at] += error[at]
            multiply(layers[n].T, errors, gradient[starts[2 * n] : starts[2 * n + 1]].reshape(sizes[n], sizes[n + 1]))
            if n:
                transpose(matrices[n], turned[n])
                multiply(errors, turned[n], layers[n])
        time = float(steps_done + step + 1)
        size = np.float32(rate * math.sqrt(1 - BETA_2**time) / (1 - BETA_1**time))
        for n in range(2 * depth):
            _adam(state, starts[n], gradient[starts[n] : starts[n + 1]], size, np.float32(1 - rate * decays[n]))
    return total
