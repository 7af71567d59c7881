"""Handing a model's arrays to a compiled kernel, and keeping them small."""

import numpy as np

from mt_bench._utils.arrays import Array

SAVED_IN_RUNS = {"saved_in_runs": True}  # the metadata of a dataclass's field whose array mostly repeats its values


def for_kernel(values: Array, dtype: type) -> Array:
    """A writable array in C order. Numba compiles anew for each layout, and for read-only arrays."""
    return np.require(values, dtype, ["C", "W"])


def in_half_precision(values: Array) -> Array:
    """Three digits are more than training can tell. Rounding keeps every sign and order, and so every guarantee."""
    fits = np.abs(values).max(initial=0) <= np.finfo(np.float16).max
    return values.astype(np.float16) if fits else values


def runs_of(array: Array) -> tuple[Array, Array]:
    """The value and the length of each run of equal entries, so that `np.repeat` gives the flat array back."""
    flat = array.ravel()
    starts_run = np.ones(len(flat), bool)
    starts_run[1:] = flat[1:] != flat[:-1]
    lengths = np.diff(np.flatnonzero(starts_run), append=len(flat))
    return flat[starts_run], lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
