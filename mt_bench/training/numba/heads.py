"""The head with which a lookup network gives the coefficients of basis functions."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import packed
from mt_bench.training.numba.gates import Head

_N_GATES = 6
_SPEED = 2.0  # of a curve's learning, against the network's
_LEAST_SPREAD = 0.05
_STARTING_SIZE = 0.1

NO_HEAD = Head(packed(np.zeros((0, 0))), np.zeros(0, bool), packed(np.zeros(0)), packed(np.zeros((0, 0))))


def head_for(heights: Array) -> Head:
    """For basis functions with these `heights`, as (functions, rows)."""
    if not len(heights):
        return NO_HEAD
    rests_low = np.arange(_N_GATES) % 2 == 0
    # Adam moves all of a curve's mixes at the same pace, so the more there are, the less each may count.
    scales = _SPEED / np.sqrt(len(heights) * np.maximum(heights.std(axis=1), _LEAST_SPREAD))
    means = heights.mean(axis=1)
    centres = np.vstack([means, np.where(rests_low[:, None], means, means - 1) / 2])  # a gate starts half open
    return Head(packed(heights.T), rests_low, packed(scales), packed(centres))


def starting_mixes(head: Head, rng: np.random.Generator) -> Array:
    """They start above 0, or the gates would have no gradient."""
    n_functions = max(len(head.scales), 1)
    return rng.exponential(_STARTING_SIZE / np.sqrt(n_functions), head.centres.shape)
