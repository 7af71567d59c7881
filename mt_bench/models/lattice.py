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
                scores += self.tails(axis, rows[:, at])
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

    def tails(self, axis: int, numbers: Array) -> Array:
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
