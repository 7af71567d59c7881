"""What the compiled networks share: the layers' places in a flat array, and the backward pass through an activation."""

from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled


def array_starts(sizes: Array) -> Array:
    """Where each layer's matrix and then its bias start among the flat parameters, and where the last bias ends."""
    lengths = [0]
    for n_in, n_out in pairwise(sizes):
        lengths += [n_in * n_out, n_out]
    return np.cumsum(lengths, dtype=np.int64)


@compiled
def matrices_in(flat: Array, starts: Array, sizes: Array) -> list[Array]:
    """A view of each layer's matrix."""
    return [flat[starts[2 * n] : starts[2 * n + 1]].reshape(sizes[n], sizes[n + 1]) for n in range(len(sizes) - 1)]


@compiled
def biases_in(flat: Array, starts: Array) -> list[Array]:
    """A view of each layer's bias."""
    return [flat[starts[2 * n + 1] : starts[2 * n + 2]] for n in range(len(starts) // 2)]


@compiled
def back_through_activation(errors: Array, slopes: Array, bias_gradient: Array) -> None:
    """Turn the gradient of a layer's outputs into that of its sums, in place, and total it for the bias."""
    bias_gradient[:] = 0
    for row in range(len(errors)):
        for unit in range(len(bias_gradient)):
            errors[row, unit] *= slopes[row, unit]
            bias_gradient[unit] += errors[row, unit]
