"""Adam steps for a `LookupNetwork` whose weights must keep their signs."""

import math
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.models.kernels.lookups import look_up, scatter
from mt_bench.models.kernels.mixed import activate
from mt_bench.models.kernels.products import multiply, transpose
from mt_bench.models.lookup import Entries
from mt_bench.training.numba.curves import Shapes, fill_table, pull_back
from mt_bench.training.numba.losses import row_loss

MAY_RISE, MAY_FALL = 1, 2  # the bits that say on which sides of zero a weight may be
BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-7

_ZERO = np.float32(0)
_TINY = np.float32(1e-18)  # the state of an idle weight decays towards subnormal numbers, which are slow
_MASKS = 4096  # dropout takes a row's mask from a random place in one long one


class Layers(NamedTuple):
    sizes: Array  # the first is the number of the first layer's lines of parameters
    n_monotone: Array
    is_relu: bool
    dropout: float


class Schedule(NamedTuple):
    rates: Array  # for each step
    pulls: Array  # how far each step moves the average
    decay: float  # of the matrices
    steps_done: int


@compiled
def _adam(
    state: Array,
    sides: Array,
    gradient: Array,
    start: int,
    stop: int,
    size: np.float32,
    keep: np.float32,
    pull: np.float32,
) -> None:
    values, means, squares, averages = state[0], state[1], state[2], state[3]
    for at in range(np.uintp(start), np.uintp(stop)):
        mean = means[at] + (gradient[at] - means[at]) * np.float32(1 - BETA_1)
        square = squares[at] + (gradient[at] * gradient[at] - squares[at]) * np.float32(1 - BETA_2)
        value = keep * values[at] - size * mean / (np.sqrt(square) + np.float32(EPSILON))
        is_out = ((value > 0) & (sides[at] & MAY_RISE == 0)) | ((value < 0) & (sides[at] & MAY_FALL == 0))
        value = _ZERO if is_out | (abs(value) < _TINY) else value
        average = (np.float32(1) - pull) * averages[at] + pull * value
        values[at], averages[at] = value, (_ZERO if abs(average) < _TINY else average)
        means[at], squares[at] = (_ZERO if abs(mean) < _TINY else mean), max(square, _TINY)


@compiled
def train(
    state: Array,
    sides: Array,
    shapes: Shapes,
    network: Layers,
    schedule: Schedule,
    loss: int,
    constants: Array,
    entries: Entries,
    targets: Array,
    weights: Array,
    order: Array,
) -> float:
    """Take a step on each batch of row numbers in `order`, and return the sum of their losses.

    `state` has four rows, which are updated in place: the flat parameters, Adam's means and squares, and an average
    of the parameters.
    """
    sizes, n_monotone, is_relu, dropout = network
    rates, pulls, decay, steps_done = schedule
    ends, cells, fractions = entries
    depth, batch, n_outputs = len(sizes) - 1, order.shape[1], sizes[-1]
    layers = [np.empty((batch, size), np.float32) for size in sizes[1:]]
    slopes = [np.ones((batch, size), np.float32) for size in sizes[1:]]
    gradient, starts = np.zeros(state.shape[1], np.float32), np.zeros(2 * depth + 1, np.int64)
    for n in range(depth):
        starts[2 * n + 1] = starts[2 * n] + sizes[n] * sizes[n + 1]
        starts[2 * n + 2] = starts[2 * n + 1] + sizes[n + 1]
    matrices = [state[0, starts[2 * n] : starts[2 * n + 1]].reshape(sizes[n], sizes[n + 1]) for n in range(depth)]
    for_matrices = [gradient[starts[2 * n] : starts[2 * n + 1]].reshape(sizes[n], sizes[n + 1]) for n in range(depth)]
    turned = [np.empty((sizes[n + 1], sizes[n]), np.float32) for n in range(depth)]
    table = np.zeros((shapes.starts[-1] + 1, sizes[1]), np.float32)
    for_table = np.zeros_like(table)
    offset, total = np.empty(sizes[1], np.float32), 0.0
    masks = np.ones(_MASKS + sizes[1], np.float32)
    if dropout:
        np.random.seed(order[0, 0] + steps_done)  # of this thread alone
        for at in range(len(masks)):
            masks[at] = 0 if np.random.random() < dropout else 1 / (1 - dropout)
    for step in range(len(order)):
        rows, scores = order[step], layers[depth - 1]
        fill_table(matrices[0], shapes, table, offset)
        look_up(table, offset, ends, cells, fractions, rows, layers[0])
        for n in range(depth - 1):
            bias = state[0, starts[2 * n + 1] : starts[2 * n + 2]]
            activate(layers[n], bias, n_monotone[n], 0 if n else n_outputs, is_relu, slopes[n])
            if dropout:
                for row in range(batch):
                    mask, values, slope = masks[np.random.randint(_MASKS) :], layers[n][row], slopes[n][row]
                    for at in range(sizes[n + 1] - (0 if n else n_outputs)):
                        values[at] *= mask[at]
                        slope[at] *= mask[at]
            multiply(layers[n], matrices[n + 1], layers[n + 1])
        for row in range(batch):
            score, weight = scores[row], weights[rows[row]] / batch
            for at in range(n_outputs):
                score[at] += state[0, starts[-2] + at] + layers[0][row, sizes[1] - n_outputs + at]
            total += weight * row_loss(score, targets[rows[row]], loss, constants)
            for at in range(n_outputs):
                score[at] *= weight
        # On the way back, each layer's buffer takes the gradient once its values have been used.
        for n in range(depth - 1, -1, -1):
            errors, for_bias = layers[n], gradient[starts[2 * n + 1] : starts[2 * n + 2]]
            for_bias[:] = 0
            for row in range(batch):
                error, slope = errors[row], slopes[n][row]
                for at in range(0 if n else n_outputs):
                    error[sizes[1] - n_outputs + at] += scores[row, at]
                for at in range(len(for_bias)):
                    error[at] *= slope[at]
                    for_bias[at] += error[at]
            if n:
                multiply(layers[n - 1].T, errors, for_matrices[n])
                transpose(matrices[n], turned[n])
                multiply(errors, turned[n], layers[n - 1])
        scatter(layers[0], ends, cells, fractions, rows, for_table)
        pull_back(for_table, gradient[starts[1] : starts[2]], shapes, for_matrices[0])
        time = float(steps_done + step + 1)
        size = np.float32(rates[step] * math.sqrt(1 - BETA_2**time) / (1 - BETA_1**time))
        for n in range(2 * depth):
            keep = np.float32(1 - rates[step] * decay * (n % 2 == 0))
            _adam(state, sides, gradient, starts[n], starts[n + 1], size, keep, pulls[step])
    return total
