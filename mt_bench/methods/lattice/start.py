"""The lattice that training starts from."""

from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lattice import CalibratedLattice, Layout, Rule

_PRIOR_ROWS = 20  # a category's start is shrunk towards the mean, as if it had this many more rows there
_RIDGE = 2.0


def initial_lattice(layout: Layout, members: Array, rows: Array, targets: Array, weights: Array) -> CalibratedLattice:
    """Start from a linear fit to `targets`, which are on the scale of the scores.

    TensorFlow Lattice's own start rises in every feature, and a free feature that trends downward can stall there.
    """
    keypoints = [_place_keypoints(layout, feature, rows[:, feature]) for feature in range(rows.shape[1])]
    model = CalibratedLattice(layout, members, keypoints, values=[], kernel=np.empty(0))
    positions = model.positions(rows)
    mean = np.average(targets, weights=weights)
    residuals = targets - mean

    values = []
    for feature, rule in enumerate(layout.rules):
        if rule.categorical:
            values.append(_category_values(rule, positions[:, feature].astype(np.int64), residuals, weights))
        else:
            values.append(_keypoint_values(rule, keypoints[feature]))
    model = replace(model, values=values)

    calibrated = model.calibrate(positions).T
    centres = np.average(calibrated, axis=0, weights=weights)
    slopes = _slopes(layout, calibrated - centres, residuals, weights)
    # The lattices are averaged, so a feature that is in few of them must be steeper there.
    slopes = slopes * len(members) / np.bincount(members.ravel())
    vertices = np.indices(layout.sizes).reshape(len(layout.sizes), -1).T / (np.array(layout.sizes) - 1)
    kernel = mean + ((vertices[:, None, :] - centres[members]) * slopes[members]).sum(axis=2)
    return replace(model, kernel=kernel)


def _place_keypoints(layout: Layout, feature: int, numbers: Array) -> Array:
    """Quantiles of the distinct values, which keep keypoints apart even where most rows share one value."""
    rule = layout.rules[feature]
    if rule.categorical:
        return np.arange(rule.n_values, dtype=float)
    low, high = layout.spans.get(feature, (numbers.min(), numbers.max()))
    distinct = np.unique([low, high] if rule.straight else np.append(numbers.clip(low, high), [low, high]))
    keypoints = np.quantile(distinct, np.linspace(0, 1, rule.n_values))
    if (np.diff(keypoints) > 0).all():
        return np.asarray(keypoints)
    if high - low <= 1e-9 * abs(low):  # a constant column gets a made-up range
        high = low + max(abs(low), 1.0)
    return np.linspace(low, high, rule.n_values)


def _category_values(rule: Rule, buckets: Array, residuals: Array, weights: Array) -> Array:
    sums = np.bincount(buckets, weights * residuals, rule.n_values)
    counts = np.bincount(buckets, weights, rule.n_values)
    return np.asarray((0.5 + 0.25 * sums / (counts + _PRIOR_ROWS)).clip(0, 1))


def _keypoint_values(rule: Rule, keypoints: Array) -> Array:
    """A line in the feature's rank or, where a curvature would not allow that, in its value."""
    if _starts_flat(rule):
        return np.full(rule.n_values, 0.5)
    abscissas = keypoints if rule.convexity else np.arange(rule.n_values)
    rise = (abscissas - abscissas[0]) / (abscissas[-1] - abscissas[0])
    return np.asarray(1 - rise if rule.direction < 0 else rise)


def _starts_flat(rule: Rule) -> bool:
    return bool(rule.convexity) and not rule.direction


def _slopes(layout: Layout, centred: Array, residuals: Array, weights: Array) -> Array:
    """A ridge regression on the calibrated features, with a positive slope for each axis that must rise."""
    weighted = centred.T * weights
    slopes = np.linalg.solve(weighted @ centred + _RIDGE * np.eye(centred.shape[1]), weighted @ residuals)
    # A calibrator learns nothing behind a flat axis.
    floors = [1.0 if _starts_flat(rule) else 0.1 for rule in layout.rules]
    return np.where(layout.rising, np.maximum(slopes, floors), slopes)
