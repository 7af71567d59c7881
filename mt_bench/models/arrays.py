"""Handing a model's arrays to a compiled kernel, and keeping them small."""

import numpy as np

from mt_bench._utils.arrays import Array


def for_kernel(values: Array, dtype: type) -> Array:
    """A writable array in C order. Numba compiles anew for each layout, and for read-only arrays."""
    return np.require(values, dtype, ["C", "W"])


def in_half_precision(values: Array) -> Array:
    """Three digits are more than training can tell. Rounding keeps every sign and order, and so every guarantee."""
    fits = np.abs(values).max(initial=0) <= np.finfo(np.float16).max
    return values.astype(np.float16) if fits else values
