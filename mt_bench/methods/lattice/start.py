"""The lattice that training starts from."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lattice import CalibratedLattice, Layout


def initial_lattice(layout: Layout, members: Array, rows: Array, targets: Array, weights: Array) -> CalibratedLattice:
    """Start from a linear fit to `targets`, which are on the scale of the scores.

    TensorFlow Lattice's own start rises in every feature, and a free feature that trends downward can stall there.
    """
    keypoints = [_place_keypoints(layout, at, rows[:, at]) for at in range(rows.shape[1])]
    model = CalibratedLattice(layout, members, keypoints, [], np.empty(0))
    positions, mean = model.positions(rows), np.average(targets, weights=weights)
    for at, rule in enumerate(layout.rules):
        if rule.categorical:
            buckets = positions[:, at].astype(np.int64)
            sums, counts = (np.bincount(buckets, w, rule.n_values) for w in (weights * (targets - mean), weights))
            values = (0.5 + 0.25 * sums / (counts + 20)).clip(0, 1)
        elif rule.convexity and not rule.direction:
            values = np.full(rule.n_values, 0.5)
        else:
            along = keypoints[at] if rule.convexity else np.arange(rule.n_values)
            rise = (along - along[0]) / (along[-1] - along[0])
            values = 1 - rise if rule.direction < 0 else rise
        model.values.append(values)
    calibrated = model.calibrate(positions).T
    centres = np.average(calibrated, axis=0, weights=weights)
    weighted = (calibrated - centres).T * weights
    slopes = np.linalg.solve(weighted @ (calibrated - centres) + 2 * np.eye(len(centres)), weighted @ (targets - mean))
    # A calibrator learns nothing behind a flat axis.
    floors = [1.0 if rule.convexity and not rule.direction else 0.1 for rule in layout.rules]
    slopes = np.where(layout.rising, np.maximum(slopes, floors), slopes) * len(members) / np.bincount(members.ravel())
    vertices = np.indices(layout.sizes).reshape(len(layout.sizes), -1).T / (np.array(layout.sizes) - 1)
    kernel = mean + ((vertices[:, None, :] - centres[members]) * slopes[members]).sum(axis=2)
    return CalibratedLattice(layout, members, keypoints, model.values, kernel)


def _place_keypoints(layout: Layout, at: int, numbers: Array) -> Array:
    """Quantiles of the distinct values, which keep keypoints apart even where most rows share one value."""
    rule = layout.rules[at]
    if rule.categorical:
        return np.arange(rule.n_values, dtype=float)
    low, high = layout.spans.get(at, (numbers.min(), numbers.max()))
    distinct = np.unique([low, high] if rule.straight else np.append(numbers.clip(low, high), [low, high]))
    keypoints = np.quantile(distinct, np.linspace(0, 1, rule.n_values))
    if (np.diff(keypoints) > 0).all():
        return np.asarray(keypoints)
    return np.linspace(low, high if high - low > 1e-9 * abs(low) else low + max(abs(low), 1.0), rule.n_values)
