"""Training steps for the plain dense network, with the backward pass written out.

XLA spends half of a small step between its matrix products. Here, what lies between two of them is one loop over
buffers that are reused. It needs no TensorFlow, and Numba keeps it compiled on disk.
"""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import activate, compiled
from mt_bench.models.kernels.products import multiply, transpose
from mt_bench.training.numba.layers import back_through_activation, biases_in, matrices_in
from mt_bench.training.numba.losses import CodedLoss, row_loss
from mt_bench.training.numba.optimiser import VALUES, Adam, adam_step


@compiled
def train(
    state: Array,
    adam: Adam,
    sizes: Array,
    activation: int,
    loss: CodedLoss,
    inputs: Array,
    targets: Array,
    weights: Array,
    batches: Array,
    shares: Array,
    rate: float,
    steps_done: int,
) -> float:
    """Take a step on each batch of row numbers, updating `state` in place. Return the sum of the batches' losses.

    `shares` has the shape of `batches`, and multiplies the rows' weights.
    """
    loss_code, loss_constants = loss
    depth = len(sizes) - 1
    batch_size = batches.shape[1]
    matrices = matrices_in(state[VALUES], adam.starts, sizes)
    biases = biases_in(state[VALUES], adam.starts)
    gradient = np.empty(state.shape[1], np.float32)
    matrix_gradients = matrices_in(gradient, adam.starts, sizes)
    bias_gradients = biases_in(gradient, adam.starts)
    transposed = [np.empty((sizes[n + 1], sizes[n]), np.float32) for n in range(depth)]
    layers = [np.empty((batch_size, size), np.float32) for size in sizes]
    slopes = [np.ones((batch_size, size), np.float32) for size in sizes]
    batch_inputs = layers[0]
    scores = layers[depth]
    output_bias = biases[depth - 1]

    total_loss = 0.0
    for step in range(len(batches)):
        rows = batches[step]
        for row in range(batch_size):
            source = inputs[rows[row]]
            for column in range(len(source)):
                batch_inputs[row, column] = source[column]
        for n in range(depth):
            multiply(layers[n], matrices[n], layers[n + 1])
            if n + 1 < depth:
                activate(layers[n + 1], biases[n], slopes[n + 1], activation)

        for row in range(batch_size):
            row_scores = scores[row]
            for output in range(len(row_scores)):
                row_scores[output] += output_bias[output]
            weight = weights[rows[row]] * shares[step, row]
            total_loss += weight * row_loss(row_scores, targets[rows[row]], loss_code, loss_constants)
            for output in range(len(row_scores)):
                row_scores[output] *= weight

        # On the way back, each layer's buffer takes the gradient once its values have been used.
        for n in range(depth - 1, -1, -1):
            errors = layers[n + 1]
            back_through_activation(errors, slopes[n + 1], bias_gradients[n])
            multiply(layers[n].T, errors, matrix_gradients[n])
            if n > 0:
                transpose(matrices[n], transposed[n])
                multiply(errors, transposed[n], layers[n])
        adam_step(adam, state, gradient, rate, steps_done + step + 1, None, None)
    return total_loss
