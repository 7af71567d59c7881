"""Handing a model's arrays to a compiled kernel."""

import numpy as np

from mt_bench._utils.arrays import Array


def for_kernel(values: Array, dtype: type) -> Array:
    """A writable array in C order. Numba compiles anew for each layout, and for read-only arrays."""
    return np.require(values, dtype, ["C", "W"])
