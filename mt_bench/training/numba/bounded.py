"""Training steps for a `LookupNetwork`, whose weights must keep their signs.

The optimiser and the backward pass through a layer are those of `fused`. The loop is not: here the first layer is a
table, its last units skip to the outputs, a layer mixes two activations, and there is dropout.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.models.kernels.lookups import look_up, scatter
from mt_bench.models.kernels.mixed import activate
from mt_bench.models.kernels.products import multiply, transpose
from mt_bench.models.lookup import Entries
from mt_bench.training.numba.curves import Shapes, back_through_table, fill_table
from mt_bench.training.numba.gates import Head, through_head
from mt_bench.training.numba.layers import back_through_activation, biases_in, matrices_in
from mt_bench.training.numba.losses import CodedLoss, row_loss
from mt_bench.training.numba.optimiser import VALUES, Adam, adam_step

_MASK_OFFSETS = 4096  # dropout takes a row's mask from a random place in one long one


class Layers(NamedTuple):
    sizes: Array  # the first is the number of the first layer's lines of parameters
    n_monotone: Array  # units in each hidden layer
    is_relu: bool
    dropout: float


class Schedule(NamedTuple):
    learning_rates: Array  # for each step
    averaging_rates: Array  # how far each step moves the average of the parameters
    steps_done: int


@compiled
def _dropout_masks(width: int, dropout: float, seed: int) -> Array:
    masks = np.ones(_MASK_OFFSETS + width, np.float32)
    if dropout:
        np.random.seed(seed)  # of this thread alone
        for i in range(len(masks)):
            masks[i] = 0 if np.random.random() < dropout else 1 / (1 - dropout)
    return masks


@compiled
def _drop_out(layer: Array, slopes: Array, n_units: int, masks: Array) -> None:
    """Mask the first `n_units` of each row."""
    for row in range(len(layer)):
        mask = masks[np.random.randint(_MASK_OFFSETS) :]
        for unit in range(n_units):
            layer[row, unit] *= mask[unit]
            slopes[row, unit] *= mask[unit]


@compiled
def train(
    state: Array,
    adam: Adam,
    allowed_signs: Array,
    shapes: Shapes,
    network: Layers,
    head: Head,
    schedule: Schedule,
    loss: CodedLoss,
    entries: Entries,
    targets: Array,
    weights: Array,
    batches: Array,
) -> float:
    """Take a step on each batch of row numbers, updating `state` in place. Return the sum of the batches' losses.

    The last array of parameters is the head's.
    """
    sizes, n_monotone, is_relu, dropout = network
    learning_rates, averaging_rates, steps_done = schedule
    loss_code, loss_constants = loss
    ends, cells, fractions = entries
    depth = len(sizes) - 1
    batch_size = batches.shape[1]
    n_outputs = sizes[-1]
    first_skipping = sizes[1] - n_outputs  # from here on, the first layer's units are also added to the outputs

    matrices = matrices_in(state[VALUES], adam.starts, sizes)
    biases = biases_in(state[VALUES], adam.starts[:-1])
    gradient = np.zeros(state.shape[1], np.float32)
    matrix_gradients = matrices_in(gradient, adam.starts, sizes)
    bias_gradients = biases_in(gradient, adam.starts[:-1])
    mixes = state[VALUES, adam.starts[-2] :].reshape(head.centres.shape)
    mix_gradient = gradient[adam.starts[-2] :].reshape(head.centres.shape)
    transposed = [np.empty((sizes[n + 1], sizes[n]), np.float32) for n in range(depth)]
    layers = [np.empty((batch_size, size), np.float32) for size in sizes[1:]]
    slopes = [np.ones((batch_size, size), np.float32) for size in sizes[1:]]
    first_layer = layers[0]
    scores = layers[depth - 1]
    output_bias = biases[depth - 1]
    table = np.zeros((shapes.starts[-1] + 1, sizes[1]), np.float32)
    table_gradient = np.zeros_like(table)
    offset = np.empty(sizes[1], np.float32)
    masks = _dropout_masks(sizes[1], dropout, batches[0, 0] + steps_done)

    total_loss = 0.0
    for step in range(len(batches)):
        rows = batches[step]
        fill_table(matrices[0], shapes, table, offset)
        look_up(table, offset, ends, cells, fractions, rows, first_layer)
        for n in range(depth - 1):
            n_linear = n_outputs if n == 0 else 0
            activate(layers[n], biases[n], n_monotone[n], n_linear, is_relu, slopes[n])
            if dropout:
                _drop_out(layers[n], slopes[n], sizes[n + 1] - n_linear, masks)
            multiply(layers[n], matrices[n + 1], layers[n + 1])

        for row in range(batch_size):
            for output in range(n_outputs):
                scores[row, output] += output_bias[output] + first_layer[row, first_skipping + output]
        if mixes.size:
            total_loss += through_head(head, mixes, scores, rows, targets, weights, loss, mix_gradient)
        else:
            for row in range(batch_size):
                row_scores = scores[row]
                weight = weights[rows[row]] / batch_size
                total_loss += weight * row_loss(row_scores, targets[rows[row]], loss_code, loss_constants)
                for output in range(n_outputs):
                    row_scores[output] *= weight

        # On the way back, each layer's buffer takes the gradient once its values have been used.
        for n in range(depth - 1, 0, -1):
            errors = layers[n]
            back_through_activation(errors, slopes[n], bias_gradients[n])
            multiply(layers[n - 1].T, errors, matrix_gradients[n])
            transpose(matrices[n], transposed[n])
            multiply(errors, transposed[n], layers[n - 1])
        for row in range(batch_size):
            for output in range(n_outputs):
                first_layer[row, first_skipping + output] += scores[row, output]
        back_through_activation(first_layer, slopes[0], bias_gradients[0])
        scatter(first_layer, ends, cells, fractions, rows, table_gradient)
        back_through_table(table_gradient, bias_gradients[0], shapes, matrix_gradients[0])

        step_number = steps_done + step + 1
        adam_step(adam, state, gradient, learning_rates[step], step_number, allowed_signs, averaging_rates[step])
    return total_loss
