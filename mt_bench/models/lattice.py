"""The calibrated lattice ensemble as plain arrays, evaluated in NumPy."""

import math
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Bounds
from mt_bench.constraints.interactions import TwoFeatureConstraint

_CORNERS_AT_ONCE = 2**16  # small enough to stay in cache


@dataclass(frozen=True)
class Rule:
    """What a calibrator must obey. Features with equal rules share one multi-unit calibrator."""

    n_values: int  # keypoints, or buckets of categories
    categorical: bool = False
    order: tuple[tuple[int, int], ...] = ()  # (lower, higher) buckets
    direction: int = 0
    convexity: int = 0
    clamped: bool = False  # reaches both ends of the lattice, at the ends of its span
    straight: bool = False  # fixed and linear, so that the lattice works in the user's units


@dataclass(frozen=True)
class Pair:
    """A two-feature constraint on two axes. `sign` is -1 where falling calibrators turn it round."""

    kind: type[TwoFeatureConstraint]
    first: int
    second: int
    sign: int


@dataclass(frozen=True)
class Layout:
    """All lattices have the same `sizes`. Their first axes are the `pinned` features, the rest vary."""

    rules: tuple[Rule, ...]  # for each feature
    rising: tuple[bool, ...]  # for each feature: whether a lattice must rise with its calibrator
    spans: dict[int, Bounds]  # of the clamped and the straight calibrators
    buckets: dict[int, Array]  # categorical feature -> the bucket of each code; the last entry is for no category
    pinned: tuple[int, ...]
    sizes: tuple[int, ...]
    pairs: tuple[Pair, ...]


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
        positions = np.empty((len(rows), len(self.keypoints)))
        for feature, keypoints in enumerate(self.keypoints):
            if feature in self.layout.buckets:
                positions[:, feature] = self.layout.buckets[feature][rows[:, feature].astype(np.int64)]
            else:
                positions[:, feature] = np.interp(rows[:, feature], keypoints, np.arange(len(keypoints)))
        return positions

    def calibrate(self, positions: Array) -> Array:
        """The calibrators' outputs, of shape (features, rows)."""
        outputs = [
            np.interp(positions[:, feature], np.arange(len(values)), values)
            for feature, values in enumerate(self.values)
        ]
        return np.array(outputs)

    def predict(self, rows: Array) -> Array:
        """The scores of imputed rows, of shape (rows, 1)."""
        calibrated = self.calibrate(self.positions(rows))
        corners_per_row = len(self.members) * 2 ** len(self.layout.sizes)
        batch_size = max(_CORNERS_AT_ONCE // corners_per_row, 1)
        scores = np.empty(len(rows))
        for start in range(0, len(rows), batch_size):
            batch = slice(start, start + batch_size)
            scores[batch] = self._interpolate(calibrated[:, batch].T)
        for axis, feature in enumerate(self.layout.pinned):
            if self.layout.rules[feature].convexity:
                scores += self.tails(axis, rows[:, feature])
        return scores[:, None]

    def _interpolate(self, calibrated: Array) -> Array:
        """Find the corners of each row's cell in each lattice, and then interpolate along one axis after another."""
        sizes = self.layout.sizes
        lowest_corner = np.arange(len(self.members)) * len(self.kernel)  # its index in the flat kernel
        corner_offsets = np.zeros(1, np.int64)
        fractions = []
        for axis, size in enumerate(sizes):
            coordinates = calibrated[:, self.members[:, axis]].clip(0, 1) * (size - 1)
            cells = np.minimum(coordinates.astype(np.int64), size - 2)
            stride = math.prod(sizes[axis + 1 :])
            lowest_corner = lowest_corner + cells * stride
            corner_offsets = np.concatenate([corner_offsets, corner_offsets + stride])
            fractions.append(coordinates - cells)
        corners = self.kernel.T.ravel()[corner_offsets[:, None, None] + lowest_corner]
        for fraction in reversed(fractions):
            half = len(corners) // 2
            low, high = corners[:half], corners[half:]
            corners = low + fraction * (high - low)
        # A running sum adds in one order, whatever the batch's shape.
        return np.asarray(corners[0].cumsum(axis=1)[:, -1] / len(self.members))

    def tails(self, axis: int, numbers: Array) -> Array:
        """Straight continuations of a concave or convex feature, which a flat calibrator would bend the wrong way.

        Each takes the most extreme slope that any row can have at that end. It is the same for all rows, so it
        leaves the other features' shapes alone.
        """
        feature = self.layout.pinned[axis]
        keypoints = self.keypoints[feature]
        sign = self.layout.rules[feature].convexity
        vertices = self.kernel.reshape(*self.layout.sizes, -1)
        gains = np.diff(vertices, axis=axis).reshape(-1, len(self.members))
        extreme_gains = np.array([gains.min(axis=0).mean(), gains.max(axis=0).mean()])
        calibrator_slopes = sign * np.diff(self.values[feature]) / np.diff(keypoints)
        slope_below = (calibrator_slopes[0] * extreme_gains).min()
        slope_above = (calibrator_slopes[-1] * extreme_gains).max()
        below = np.minimum(numbers - keypoints[0], 0)
        above = np.maximum(numbers - keypoints[-1], 0)
        return np.asarray(sign * (slope_below * below + slope_above * above))
