"""The kernels that choose a symmetric tree's splits, against plain NumPy."""

import numpy as np
import pytest

from mt_bench.training.numba.growing import Columns, grow, new_histograms
from mt_bench.training.numba.sampling import clip_residuals, draw_columns

L2 = 2.0


def gain_of(is_above, leaves, gradients, sign):
    """The sum over the leaves, of which one whose halves go against the sign gains nothing."""
    total = 0.0
    for leaf in np.unique(leaves):
        own = leaves == leaf
        sums = np.array([gradients[rows].sum() for rows in (own & ~is_above, own & is_above, own)])
        below, above, _ = values = sums.real / (sums.imag + L2)
        if (above - below) * sign >= 0:
            total += values * sums.real @ [1, 1, -1]
    return total


@pytest.mark.parametrize("n_columns", [1, 4, 5])
def test_each_level_takes_the_split_that_brute_force_finds(n_columns):
    rng = np.random.default_rng(n_columns)
    n_rows, n_bins, depth = 400, 9, 3
    bins = rng.integers(n_bins, size=(n_columns, n_rows)).astype(np.uint8)
    signs = np.array([0, 1, -1, 0, 1])[:n_columns]
    pulls = np.sin(bins[0]) * (bins[-1] - 3.0) + rng.normal(size=n_rows)
    gradients = (pulls + 1j * rng.uniform(0.5, 1.5, n_rows)).astype(np.complex64)
    bag = np.flatnonzero(rng.random(n_rows) < 0.8).astype(np.uint32)
    columns = Columns(np.full(n_columns, n_bins), signs, np.ones((n_columns, 1), bool))
    features = np.zeros(depth, np.int32)
    thresholds = np.zeros(depth, np.uint8)
    leaves = np.zeros(n_rows, np.uint8)
    histograms = new_histograms(n_columns, depth)

    offered = np.arange(n_columns)
    grow(bins, columns, gradients, bag, offered, L2, 0.0, np.ones(1, bool), features, thresholds, leaves, histograms)

    expected_leaves = np.zeros(n_rows, int)
    for level in range(depth):
        gains = {
            (column, edge): gain_of(bins[column, bag] > edge, expected_leaves[bag], gradients[bag], signs[column])
            for column in range(n_columns)
            for edge in range(n_bins - 1)
        }
        assert gains[features[level], thresholds[level]] == pytest.approx(max(gains.values()), rel=1e-4)
        expected_leaves += (bins[features[level]] > thresholds[level]) << level
    np.testing.assert_array_equal(leaves, expected_leaves)


def test_residuals_are_clipped_at_a_multiple_of_their_weighted_root_mean_square():
    rng = np.random.default_rng(0)
    residuals = rng.standard_t(2, 500)
    weights = np.append(0, rng.uniform(0.2, 3, 499))
    gradients = (weights * residuals + 1j * weights).astype(np.complex64)
    largest = 2 * np.sqrt(np.average(residuals**2, weights=weights))

    clipped = clip_residuals(gradients, 2.0, np.empty_like(gradients))
    assert (np.abs(residuals) > largest).any()
    np.testing.assert_allclose(clipped, weights * residuals.clip(-largest, largest) + 1j * weights, rtol=1e-4)
    np.testing.assert_array_equal(clip_residuals(gradients, np.inf, np.empty_like(gradients)), gradients)


def test_columns_are_drawn_once_each_with_odds_that_follow_their_splits():
    n_bins = np.array([5, 1, 5, 5])  # the second is constant
    earlier = np.array([[0] * 10 + [1] * 3 + [2] * 4], np.int32)
    draws = np.array([draw_columns(n_bins, earlier, 3) for _ in range(20_000)])
    assert (np.sort(draws, axis=1) == [0, 2, 3]).all()
    np.testing.assert_allclose(np.bincount(draws[:, 0]) / len(draws), [0.6, 0, 0.3, 0.1], atol=0.025)
