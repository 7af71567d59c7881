"""The Shapley values of any score, as a mean over some fixed orders of the features."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from mt_bench._utils.arrays import Array

_CELLS_AT_ONCE = 4_000_000

Score = Callable[[Array, Array], Array]  # of mixed rows, and of the numbers of the rows that they were made from


def covers_all_orders(n_features: int, count: int) -> bool:
    return n_features < 8 and math.factorial(n_features) <= count


def fixed_orders(n_features: int, count: int, seed: int = 0) -> Array:
    """An order and its reverse are together exact for all effects of two features."""
    if covers_all_orders(n_features, count):
        return np.array(list(itertools.permutations(range(n_features))))
    drawn = np.random.default_rng(seed).permuted(np.tile(np.arange(n_features), (count // 2, 1)), axis=1)
    return np.concatenate([drawn, drawn[:, ::-1]])


def rows_at_once(orders: Array) -> int:
    """How many rows `by_sampling` should get."""
    n_features = orders.shape[1]
    return max(_CELLS_AT_ONCE // max(n_features**2, orders.size), 1)


def by_sampling(score: Score, rows: Array, typical: Array, base_scores: Array, orders: Array) -> Array:
    """The mean, over the `orders`, of the change in the score as each cell takes the place of the typical one."""
    swapped_sets = _swapped_sets(orders)
    values = np.zeros(rows.shape)
    score_of_set = np.full((len(rows), swapped_sets.max() + 1), np.nan)
    for order, sets in zip(orders, swapped_sets, strict=True):
        # A swap that changes nothing needs no prediction, nor does one that another order has led to.
        row_numbers, steps = np.nonzero((rows != typical)[:, order])
        is_new = np.isnan(score_of_set[row_numbers, sets[steps]])
        if is_new.any():
            new_rows = row_numbers[is_new]
            new_steps = steps[is_new]
            mixed = np.where(np.argsort(order) <= new_steps[:, None], rows[new_rows], typical)
            score_of_set[new_rows, sets[new_steps]] = score(mixed, new_rows)
        after = score_of_set[row_numbers, sets[steps]]
        is_first_swap = np.diff(row_numbers, prepend=-1) > 0
        before = np.where(is_first_swap, base_scores[row_numbers], np.roll(after, 1))
        values[row_numbers, order[steps]] += (after - before) / len(orders)
    return values


def _swapped_sets(orders: Array) -> Array:
    """For each order and step, a number for the set of features that have been swapped by then."""
    bits = np.cumsum(2 ** orders.astype(object), axis=1)
    return np.unique(bits.ravel(), return_inverse=True)[1].reshape(orders.shape)
