"""Making a symmetric tree's leaves monotone. Bit `level` of a leaf's number is 1 above that level's threshold."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled

_SWEEPS = 40  # at most
_SETTLED = 0.005  # a sweep that moves this share of what the first did is the last


@compiled
def monotone_leaves(values: Array, weights: Array, level_signs: Array) -> None:
    """Move `values` to nearly the closest ones that never go against a level's sign, by weighted squares."""
    _pool_violating_pairs(values, weights, level_signs)
    make_order_exact(values, level_signs)


@compiled
def ordered_pair(pair: int, level: int, sign: int) -> tuple[np.uintp, np.uintp]:
    """Two leaves that differ in this level alone, of which the first may not exceed the second."""
    bit = 1 << level
    below = (pair >> level << (level + 1)) | (pair & (bit - 1))
    low = below | bit if sign < 0 else below
    return np.uintp(low), np.uintp(low ^ bit)


@compiled
def _pool_violating_pairs(values: Array, weights: Array, level_signs: Array) -> None:
    """Hildreth's method, which can undo a pooling later. It may leave small violations."""
    duals = np.zeros((len(level_signs), len(values) // 2))
    inverses = np.empty(len(values))
    for leaf in range(len(values)):
        inverses[leaf] = 1 / weights[leaf]
    first_moved = 0.0
    for _ in range(_SWEEPS):
        moved = 0.0
        for level, sign in enumerate(level_signs):
            for pair in range(len(values) // 2 if sign else 0):
                low, high = ordered_pair(pair, level, sign)
                pooling_step = (values[low] - values[high]) / (inverses[low] + inverses[high])
                step = max(pooling_step, -duals[level, pair])
                duals[level, pair] += step
                values[low] -= step * inverses[low]
                values[high] += step * inverses[high]
                moved += abs(step)
        first_moved = max(first_moved, moved)
        if moved <= _SETTLED * first_moved:
            break


@compiled
def make_order_exact(values: Array, level_signs: Array) -> None:
    """Take the mean of the least monotone values above `values` and the greatest below."""
    above = values.copy()
    below = values.copy()
    for level, sign in enumerate(level_signs):
        for pair in range(len(values) // 2 if sign else 0):
            low, high = ordered_pair(pair, level, sign)
            above[high] = max(above[high], above[low])
            below[low] = min(below[low], below[high])
    for leaf in range(len(values)):
        values[leaf] = (above[leaf] + below[leaf]) / 2
