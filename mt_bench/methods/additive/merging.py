"""Merging a column's fine bins into the few that matter."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.additive.axes import Axis

_TINY_WEIGHT = 1e-9  # of a bin that no training row is in


def merged_bins(axis: Axis, scores: Array, masses: Array, price: float, most: int, min_rows: int) -> Array:
    """A new number for each bin. Neighbours along the line merge, and so do categories with like scores.

    The result has the least squared error, weighted by `masses`, plus `price` for each bin. Gaps and codes stay apart.
    """
    in_line = np.arange(axis.n_in_line)
    categories = np.arange(axis.n_in_line, axis.count - 1) if axis.is_category else in_line[:0]
    categories = categories[np.argsort(scores[categories], stable=True)]
    new_bins = np.full(axis.count, -1)
    for sequence in (in_line, categories):
        if len(sequence):
            runs = _best_runs(scores[sequence], masses[sequence], axis.n_rows[sequence], price, most, min_rows)
            new_bins[sequence] = new_bins.max() + 1 + runs
    is_apart = new_bins < 0
    new_bins[is_apart] = new_bins.max() + 1 + np.arange(is_apart.sum())
    return new_bins


def is_worth_a_table(scores: Array, masses: Array, price: float) -> bool:
    """Whether one score for all of a column's bins would cost more than a bin does."""
    masses = masses + _TINY_WEIGHT
    return bool(masses @ (scores - np.average(scores, weights=masses)) ** 2 > price)


def _best_runs(scores: Array, masses: Array, n_rows: Array, price: float, most: int, min_rows: int) -> Array:
    """For each score, the number of its run. By dynamic programming over where the last run starts."""
    errors = _errors_of_runs(scores, masses + _TINY_WEIGHT)
    running_rows = np.append(0, np.cumsum(n_rows))
    is_small = running_rows - running_rows[:, None] < min_rows
    is_small[0, -1] = False  # one run of all is always allowed
    errors[is_small] = np.inf

    least_errors = errors[0]  # of the first n scores, in as many runs as have been tried
    costs = [least_errors[-1]]
    last_starts = []
    for n_runs in range(2, min(most, len(scores)) + 1):
        by_last_start = least_errors[:, None] + errors
        last_starts.append(by_last_start.argmin(axis=0))
        least_errors = by_last_start.min(axis=0)
        costs.append(least_errors[-1] + price * (n_runs - 1))

    starts_a_run = np.zeros(len(scores), int)
    end = len(scores)
    for starts in reversed(last_starts[: np.argmin(costs)]):
        end = starts[end]
        starts_a_run[end] = 1
    return np.cumsum(starts_a_run)


def _errors_of_runs(scores: Array, masses: Array) -> Array:
    """At [start, stop], the weighted squared error of giving `scores[start:stop]` their mean."""
    running = [np.append(0, np.cumsum(masses * scores**power)) for power in range(3)]
    mass, total, squares = (sums - sums[:, None] for sums in running)
    is_run = np.triu(np.ones(mass.shape, bool), 1)
    errors = np.full(mass.shape, np.inf)
    errors[is_run] = squares[is_run] - total[is_run] ** 2 / mass[is_run].clip(min=_TINY_WEIGHT)
    return errors


def mean_scores(scores: Array, masses: Array, new_bins: Array) -> Array:
    """The weighted means of `scores` in the merged bins, along its last axis."""
    shares = (new_bins[:, None] == np.arange(new_bins.max() + 1)) * (masses + _TINY_WEIGHT)[:, None]
    return np.asarray(scores @ (shares / shares.sum(axis=0)))


def even_bins(axis: Axis, scores: Array, most: int, min_rows: int) -> Array:
    """A new number for each bin, so that the merged bins have about equal weight. Pairs are built on these."""
    ranks = np.arange(axis.count, dtype=float)
    if axis.is_category:
        ranks[axis.n_in_line : -1] = axis.n_in_line + np.argsort(np.argsort(scores[axis.n_in_line : -1], stable=True))
    running = np.zeros(axis.count)
    order = np.argsort(ranks)
    running[order] = np.cumsum(axis.weights[order]) - axis.weights[order] / 2
    return merged_bins(axis, running / running.max(), axis.weights, price=0.0, most=most, min_rows=min_rows)
