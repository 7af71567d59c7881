"""The weights that a dense network starts from."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array


def initial_weights(sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """Glorot-uniform matrices and zero biases, alternating."""
    weights: list[Array] = []
    for n_in, n_out in pairwise(sizes):
        limit = np.sqrt(6 / (n_in + n_out))
        weights.append(rng.uniform(-limit, limit, (n_in, n_out)).astype(np.float32))
        weights.append(np.zeros(n_out, np.float32))
    return weights
