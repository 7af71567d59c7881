"""Leaves that are straight lines in a basis function: choosing the function, and fitting the lines.

A line is held as its bottom and its top, which are its values where the function is 0 and 1. No top may be below its
bottom, and the bottoms and the tops must each be monotone.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.training.numba.leaf_order import make_order_exact, ordered_pair

NO_FUNCTION = -1  # for a tree whose leaves are flat

_SWEEPS = 30
_SLOPE_L2 = 8.0  # times the penalty on a leaf's level
_FLATTENING = 1e12  # a penalty under which no slope is left
_BOTTOM, _TOP = range(2)


class Functions(NamedTuple):
    """The basis functions on the training rows."""

    heights: Array  # (functions, rows)
    means: Array
    variances: Array
    groups: Array  # (functions, groups) as in `Groups`


@compiled
def slope_penalty(functions: Functions, function: int, l2: float) -> float:
    """It follows the function's variance, so that a narrow function is shrunk no more than a wide one."""
    return float(_SLOPE_L2 * l2 * functions.variances[function])


@compiled
def _moments(
    functions: Functions, function: int, rows: Array, leaves: Array, gradients: Array, n_leaves: int
) -> tuple[Array, Array]:
    """Each leaf's sums of the complex `gradients` times the centred height, and of the curvature times its square."""
    heights = functions.heights[function]
    mean = functions.means[function]
    firsts = np.zeros(n_leaves, np.complex64)
    seconds = np.zeros(n_leaves, np.float32)
    for row in rows:
        height = heights[row] - mean
        firsts[leaves[row]] += gradients[row] * height
        seconds[leaves[row]] += gradients[row].imag * height * height
    return firsts, seconds


@compiled
def _leaf_sums(rows: Array, leaves: Array, gradients: Array, n_leaves: int) -> Array:
    sums = np.zeros(n_leaves, np.complex128)
    for row in rows:
        sums[leaves[row]] += gradients[row]
    return sums


@compiled
def best_function(
    functions: Functions,
    candidates: Array,
    bag: Array,
    leaves: Array,
    gradients: Array,
    n_leaves: int,
    l2: float,
    caution: float,
) -> int:
    """The candidate along which rising lines would gain most beyond `caution` times what chance would, if any does."""
    sums = _leaf_sums(bag, leaves, gradients, n_leaves)
    squared_gradients = 0.0
    for row in bag:
        squared_gradients += gradients[row].real ** 2
    noise = squared_gradients / sums.imag.sum()

    best = NO_FUNCTION
    best_gain = 0.0
    for function in candidates:
        firsts, seconds = _moments(functions, function, bag, leaves, gradients, n_leaves)
        penalty = slope_penalty(functions, function, l2)
        gain = 0.0
        for leaf in range(n_leaves):
            leaf_mean = firsts[leaf].imag / (sums[leaf].imag + l2)
            pull = firsts[leaf].real - leaf_mean * sums[leaf].real
            spread = max(seconds[leaf] - leaf_mean * firsts[leaf].imag, 0)
            by_chance = noise * spread / 2  # half the time, chance pulls the slope below 0
            gain += (max(pull, 0) ** 2 - caution * by_chance) / (spread + penalty)
        if gain > best_gain:
            best = function
            best_gain = gain
    return best


@compiled
def newton_steps(
    functions: Functions, function: int, leaves: Array, gradients: Array, n_leaves: int, l2: float, is_flat: bool
) -> tuple[Array, Array]:
    """The step of each leaf's bottom and top, as (2, leaves), and the inverse of its curvature, as (2, 2, leaves)."""
    rows = np.arange(len(leaves), dtype=np.uint32)
    sums = _leaf_sums(rows, leaves, gradients, n_leaves)
    sloped_rows = rows[:0] if is_flat else rows
    firsts, seconds = _moments(functions, function, sloped_rows, leaves, gradients, n_leaves)
    mean = functions.means[function]
    penalty = _FLATTENING if is_flat else slope_penalty(functions, function, l2)
    steps = np.empty((2, n_leaves))
    inverses = np.empty((2, 2, n_leaves))
    for leaf in range(n_leaves):
        # About the leaf's own mean height, its level and its slope do not affect each other.
        mass = sums[leaf].imag + l2
        leaf_mean = firsts[leaf].imag / mass
        spread = max(seconds[leaf] - leaf_mean * firsts[leaf].imag, 0) + penalty
        slope = (firsts[leaf].real - leaf_mean * sums[leaf].real) / spread
        for end in range(2):
            reach = end - mean - leaf_mean
            steps[end, leaf] = sums[leaf].real / mass + slope * reach
            for other in range(2):
                inverses[end, other, leaf] = 1 / mass + reach * (other - mean - leaf_mean) / spread
    return steps, inverses


@compiled
def monotone_lines(ends: Array, inverses: Array, level_signs: Array) -> None:
    """Move the lines' `ends` to nearly the closest ones that obey, as `growing.monotone_leaves` does for values."""
    n_leaves = ends.shape[1]
    order_duals = np.zeros((len(level_signs), 2, n_leaves))
    slope_duals = np.zeros(n_leaves)
    for _ in range(_SWEEPS):
        moved = _level_falling_lines(ends, inverses, slope_duals)
        for level, sign in enumerate(level_signs):
            if sign != 0:
                moved += _pool_ends(ends, inverses, level, sign, order_duals[level])
        if moved < 1e-7:
            break
    make_order_exact(ends[_BOTTOM], level_signs)
    make_order_exact(ends[_TOP], level_signs)
    for leaf in range(n_leaves):  # the larger of two monotone tables is monotone
        ends[_TOP, leaf] = max(ends[_TOP, leaf], ends[_BOTTOM, leaf])


@compiled
def _level_falling_lines(ends: Array, inverses: Array, duals: Array) -> float:
    moved = 0.0
    for leaf in range(ends.shape[1]):
        bottom_move = inverses[_BOTTOM, _TOP, leaf] - inverses[_BOTTOM, _BOTTOM, leaf]
        top_move = inverses[_TOP, _TOP, leaf] - inverses[_TOP, _BOTTOM, leaf]
        step = max((ends[_BOTTOM, leaf] - ends[_TOP, leaf]) / (top_move - bottom_move), -duals[leaf])
        duals[leaf] += step
        ends[_BOTTOM, leaf] += step * bottom_move
        ends[_TOP, leaf] += step * top_move
        moved += abs(step * (top_move - bottom_move))
    return moved


@compiled
def _pool_ends(ends: Array, inverses: Array, level: int, sign: int, duals: Array) -> float:
    moved = 0.0
    for pair in range(ends.shape[1] // 2):
        low, high = ordered_pair(pair, level, sign)
        for end in range(2):
            give = inverses[end, end, low] + inverses[end, end, high]
            step = max((ends[end, low] - ends[end, high]) / give, -duals[end, low])
            duals[end, low] += step
            for other in range(2):
                ends[other, low] -= step * inverses[other, end, low]
                ends[other, high] += step * inverses[other, end, high]
            moved += abs(step * give)
    return moved
