"""What the Numba and TensorFlow loops share: Adam's constants, the batches and the flat form of the parameters."""

import math
from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array

# Keras's defaults.
BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-7


def shuffled_batches(n_rows: int, batch_size: int, n_passes: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The row numbers of each batch, and each row's share of its batch. A share of 0 pads the last of a pass."""
    n_batches = math.ceil(n_rows / batch_size)
    order = np.zeros((n_passes, n_batches * batch_size), np.int64)
    for one_pass in order:
        one_pass[:n_rows] = rng.permutation(n_rows)

    last_start = (n_batches - 1) * batch_size
    shares = np.zeros(n_batches * batch_size, np.float32)
    shares[:last_start] = 1 / batch_size
    shares[last_start:n_rows] = 1 / (n_rows - last_start)
    return order.reshape(-1, batch_size), np.tile(shares, n_passes).reshape(-1, batch_size)


def unflatten(flat: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Copies of the arrays with these shapes at the start of `flat`."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    pieces = np.split(flat, ends)[:-1]
    return [piece.reshape(shape).copy() for piece, shape in zip(pieces, shapes, strict=True)]


def require_finite(losses: Array | float) -> None:
    if not np.isfinite(losses).all():
        raise FloatingPointError("Training diverged. Lower the learning rate.")
