"""The strict projection that ends a lattice's training.

TensorFlow Lattice's projections run in float32 for a few iterations, and its own final step skips dominance and
joint monotonicity. This one takes any weights to ones that obey every rule up to float64 rounding.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Edgeworth, MonotonicDominance, RangeDominance, Trapezoid
from mt_bench.models.lattice import CalibratedLattice, Pair, Rule


def make_feasible(model: CalibratedLattice) -> CalibratedLattice:
    layout = model.layout
    values = list(map(_feasible_calibrator, layout.rules, model.keypoints, model.values))
    kernels = []
    for kernel, is_rising in zip(model.kernel.T, np.array(layout.rising)[model.members], strict=True):
        grid = _feasible_lattice(kernel.reshape(layout.sizes), np.flatnonzero(is_rising), layout.pairs)
        kernels.append(grid.ravel())
    return dataclasses.replace(model, values=values, kernel=np.column_stack(kernels))


def _feasible_calibrator(rule: Rule, keypoints: Array, values: Array) -> Array:
    line = np.asarray((keypoints - keypoints[0]) / (keypoints[-1] - keypoints[0]))
    if rule.straight:
        return line
    values = values.clip(0, 1)
    for _ in rule.order:  # repeated, so that a raise travels along a chain
        for lower, higher in rule.order:
            values[higher] = max(values[higher], values[lower])
    if rule.convexity:
        values = _curved(rule, np.diff(keypoints), values)
    elif rule.direction:
        values = rule.direction * np.maximum.accumulate(rule.direction * values)
    if not rule.clamped:
        return values
    # It must reach both 0 and 1. Stretching a nearly flat one would only magnify noise.
    return np.asarray((values - values[0]) / np.ptp(values)) if np.ptp(values) > 1e-2 else line


def _curved(rule: Rule, lengths: Array, values: Array) -> Array:
    """Values whose slopes rise or fall as the rule's curvature asks, and have the sign of any direction."""
    slopes = isotonic_regression(np.diff(values) / lengths, weights=lengths, increasing=rule.convexity > 0).x
    slopes[rule.direction * slopes < 0] = 0
    values = values[0] + np.append(0, np.cumsum(slopes * lengths))
    # Clipping would bend the curve, so it is squeezed and shifted into [0, 1].
    values /= max(np.ptp(values), 1)
    values -= min(values.min(), 0) + max(values.max() - 1, 0)
    return values


def _feasible_lattice(grid: Array, rising_axes: Array, pairs: tuple[Pair, ...]) -> Array:
    if pairs:
        # Row v of `basis` is the lattice that is 1 at vertex v, so a linear margin of it is a matrix.
        basis = np.eye(grid.size).reshape(*grid.shape, -1)
        margins = [np.diff(basis, axis=axis) for axis in rising_axes]
        for pair in pairs:
            margins += _margins(pair, basis)
        normals = np.concatenate([margin.reshape(-1, grid.size) for margin in margins]).T
        # The nearest point of a cone, through its dual (Moreau's decomposition).
        multipliers, _ = nnls(normals, grid.mean() - grid.ravel(), maxiter=30 * normals.shape[1])
        grid = grid + (normals @ multipliers).reshape(grid.shape)
    for axis in rising_axes:
        grid = np.maximum.accumulate(grid, axis=axis)
    return grid


def _margins(pair: Pair, basis: Array) -> Iterator[Array]:
    """The combinations of vertices that the constraint keeps from being negative."""
    grid = np.moveaxis(basis, (pair.first, pair.second), (0, 1))
    first_steps = np.diff(grid, axis=0)
    second_steps = np.diff(grid, axis=1)
    if issubclass(pair.kind, Edgeworth):
        yield pair.sign * np.diff(first_steps, axis=1)
    elif issubclass(pair.kind, Trapezoid):
        yield -pair.sign * second_steps[0]
        yield pair.sign * second_steps[-1]
    elif issubclass(pair.kind, RangeDominance):
        first_ranges = grid[-1] - grid[0]
        second_ranges = grid[:, -1] - grid[:, 0]
        yield first_ranges[None] - second_ranges[:, None]
    else:  # the two slopes, compared at each corner of each cell
        sign = -1 if issubclass(pair.kind, MonotonicDominance) else 1
        for first_slopes in (first_steps[:, :-1], first_steps[:, 1:]):
            for second_slopes in (second_steps[:-1], second_steps[1:]):
                yield first_slopes + sign * second_slopes
