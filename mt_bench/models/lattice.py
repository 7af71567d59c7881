"""The calibrated lattice ensemble as plain arrays, evaluated in NumPy."""

import math
from dataclasses import dataclass

import numpy as np

from mt_bench.arrays import Array
from mt_bench.methods.lattice.layout import Layout

_CORNERS_AT_ONCE = 2**16  # small enough to stay in cache


@dataclass(frozen=True)
class CalibratedLattice:
    """Calibrators map each feature into [0, 1]; the score is the mean of the lattices' multilinear interpolations."""

    layout: Layout
    members: Array  # (lattices, axes) the feature on each axis
    keypoints: list[Array]  # for each feature, in the user's units; bucket numbers for a categorical one
    values: list[Array]  # each calibrator's outputs at its keypoints
    kernel: Array  # (vertices, lattices), as in tfl.layers.Lattice

    def positions(self, rows: Array) -> Array:
        """Each cell as a fractional keypoint number, or as its bucket."""
        columns = [
            self.layout.buckets[at][rows[:, at].astype(np.int64)]
            if at in self.layout.buckets
            else np.interp(rows[:, at], keypoints, np.arange(len(keypoints)))
            for at, keypoints in enumerate(self.keypoints)
        ]
        return np.column_stack(columns).astype(float)

    def calibrate(self, positions: Array) -> Array:
        """The calibrators' outputs, of shape (features, rows)."""
        return np.array([np.interp(positions[:, at], np.arange(len(v)), v) for at, v in enumerate(self.values)])

    def predict(self, rows: Array) -> Array:
        """The scores of imputed rows, of shape (rows, 1)."""
        calibrated, scores = self.calibrate(self.positions(rows)), np.empty(len(rows))
        step = max(_CORNERS_AT_ONCE // (len(self.members) << len(self.layout.sizes)), 1)
        for start in range(0, len(rows), step):
            scores[start : start + step] = self._interpolate(calibrated[:, start : start + step].T)
        for axis, at in enumerate(self.layout.pinned):
            if self.layout.rules[at].convexity:
                scores += self._tails(axis, rows[:, at])
        return scores[:, None]

    def _interpolate(self, calibrated: Array) -> Array:
        sizes = self.layout.sizes
        origin, offsets, shares = np.arange(len(self.members)) * len(self.kernel), np.zeros(1, np.int64), []
        for axis, size in enumerate(sizes):
            along = calibrated[:, self.members[:, axis]].clip(0, 1) * (size - 1)
            cell, stride = np.minimum(along.astype(np.int64), size - 2), math.prod(sizes[axis + 1 :])
            origin, offsets = origin + cell * stride, np.concatenate([offsets, offsets + stride])
            shares.append(along - cell)
        corners = self.kernel.T.ravel()[offsets[:, None, None] + origin]
        for share in reversed(shares):
            low, high = corners[: len(corners) // 2], corners[len(corners) // 2 :]
            corners = low + share * (high - low)
        # A running sum adds in one order, whatever the batch's shape.
        return np.asarray(corners[0].cumsum(axis=1)[:, -1] / len(self.members))

    def _tails(self, axis: int, numbers: Array) -> Array:
        """Straight continuations of a concave or convex feature, which a flat calibrator would bend the wrong way.

        Each takes the most extreme slope that any row can have at that end. It is the same for all rows, so it
        leaves the other features' shapes alone.
        """
        at = self.layout.pinned[axis]
        keypoints, sign = self.keypoints[at], self.layout.rules[at].convexity
        gains = np.diff(self.kernel.reshape(*self.layout.sizes, -1), axis=axis).reshape(-1, len(self.members))
        extremes = np.array([gains.min(axis=0).mean(), gains.max(axis=0).mean()])
        slopes = sign * np.diff(self.values[at]) / np.diff(keypoints)
        below, above = np.minimum(numbers - keypoints[0], 0), np.maximum(numbers - keypoints[-1], 0)
        return np.asarray(sign * ((slopes[0] * extremes).min() * below + (slopes[-1] * extremes).max() * above))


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
