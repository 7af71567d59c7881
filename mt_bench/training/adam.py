"""What the two loops share: Adam's constants, the batches and the flat form of the parameters."""

import math
from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults


def shuffled_batches(n_rows: int, size: int, passes: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The row numbers of each batch, and each row's share of its batch. A share of 0 pads the last of a pass."""
    steps = math.ceil(n_rows / size)
    order = np.zeros((passes, steps * size), np.int64)
    for shuffled in order:
        shuffled[:n_rows] = rng.permutation(n_rows)
    share = np.zeros(steps * size, np.float32)
    share[:n_rows] = 1 / size
    share[(steps - 1) * size : n_rows] = 1 / (n_rows - (steps - 1) * size)
    return order.reshape(-1, size), np.tile(share, passes).reshape(-1, size)


def unflatten(flat: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Copies of the arrays with these shapes at the start of `flat`."""
    pieces = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes]))
    return [piece.reshape(shape).copy() for piece, shape in zip(pieces[:-1], shapes, strict=True)]


def require_finite(losses: Array | float) -> None:
    if not np.isfinite(losses).all():
        raise FloatingPointError("Training diverged. Lower the learning rate.")
