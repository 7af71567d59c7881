"""Proving a shape of a lattice from its parameters.

Between the points at which a calibrator bends or crosses a vertex, a lattice is linear in each feature. Along its
other axes it is a mean of vertices. So a shape holds everywhere if it holds on the grid of those points, at each of
those vertices.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from mt_bench import constraints as kinds
from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.models.lattice import CalibratedLattice

_ROUNDING = 1e-10  # of the largest vertex

Demand = Callable[[Array], Array]  # from outputs on the grid to what must not be under 0. A last axis passes through


def prove_lattice(lattice: CalibratedLattice, claim: Claim) -> Outcome:
    constraint, positions = claim.constraint, [claim.schema.position(name) for name in claim.constraint.features]
    if any((np.diff(lattice.keypoints[at]) <= 0).any() for at in positions):
        return Outcome(False, "its keypoints are out of order")
    if isinstance(constraint, kinds.Ordered):
        axes = [claim.pairs.ravel().astype(float)]
    else:
        ranges = [constraint.range_of(at) for at in range(2)] if isinstance(constraint, TwoFeatureConstraint) else [()]
        axes = [_bends(lattice, at, own) for at, own in zip(positions, ranges, strict=True)]
    tolerance = _ROUNDING * np.abs(lattice.kernel).max()
    members = [
        _on_grid(lattice, number, positions, axes) / len(lattice.members) for number in range(len(lattice.members))
    ]
    demands = list(_demands(claim, axes))
    for demand in demands:
        if not (
            sum(demand(own).min(axis=-1) for own in (*members, _tails(lattice, positions, axes))) >= -tolerance
        ).all():
            return Outcome(False, "its parameters allow a violation")
    return Outcome(True, "by its parameters") if demands else Outcome(False, "there is no proof for this kind")


def _bends(lattice: CalibratedLattice, at: int, also: tuple[float, ...]) -> Array:
    """With a point beyond each end, for what the lattice does out there."""
    keypoints, values = lattice.keypoints[at], lattice.values[at]
    vertices = np.unique(np.concatenate([np.linspace(0, 1, size) for size in lattice.layout.sizes]))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (vertices[:, None] - values[:-1]) / np.diff(values)
    crossings = (keypoints[:-1] + shares * np.diff(keypoints))[(shares > 1e-6) & (shares < 1 - 1e-6)]
    points = np.unique(np.concatenate([keypoints, crossings, also]))
    width = np.ptp(points) or 1.0
    return np.concatenate([[points[0] - width], points, [points[-1] + width]])


def _on_grid(lattice: CalibratedLattice, number: int, positions: list[int], axes: list[Array]) -> Array:
    """One lattice on the grid, with a last axis for the vertices of its other features."""
    values, own = lattice.kernel[:, number].reshape(lattice.layout.sizes), lattice.members[number].tolist()
    for at, points in reversed(list(zip(positions, axes, strict=True))):
        if own.count(at) > 1:
            return np.full([*map(len, axes), 1], np.nan)
        if at in own:
            axis, rows = own.index(at), np.zeros((len(points), len(lattice.keypoints)))
            rows[:, at], size = points, values.shape[axis]
            along = lattice.calibrate(lattice.positions(rows))[at].clip(0, 1) * (size - 1)
            values = np.tensordot(np.maximum(1 - np.abs(along[:, None] - np.arange(size)), 0), values, (1, axis))
            own.pop(axis)
        else:
            values = np.repeat(values[None], len(points), axis=0)
        own.insert(0, -1)
    return values.reshape(*map(len, axes), -1)


def _tails(lattice: CalibratedLattice, positions: list[int], axes: list[Array]) -> Array:
    total = np.zeros([*map(len, axes), 1])
    for number, (at, points) in enumerate(zip(positions, axes, strict=True)):
        if at in lattice.layout.pinned and lattice.layout.rules[at].convexity:
            tails = lattice.tails(lattice.layout.pinned.index(at), points)
            total += tails.reshape([-1 if axis == number else 1 for axis in range(total.ndim)])
    return total


def _demands(claim: Claim, axes: list[Array]) -> Iterator[Demand]:
    constraint = claim.constraint
    widths = [np.diff(points) for points in axes]
    if isinstance(constraint, kinds.Ordered):
        yield lambda f: f[1::2] - f[::2]
    for number, feature in enumerate(constraint.features):
        if sign := claim.sign or constraint.directions.get(feature, 0) * isinstance(constraint, TwoFeatureConstraint):
            yield lambda f, sign=sign, number=number: sign * np.diff(f, axis=number)  # type: ignore[misc]
    if isinstance(constraint, Curved):
        narrower = np.minimum(widths[0][1:], widths[0][:-1])[:, None]  # so that a bend is in the units of the output
        yield lambda f: constraint.sign * narrower * np.diff(np.diff(f, axis=0) / widths[0][:, None], axis=0)
    if isinstance(constraint, kinds.Edgeworth):
        yield lambda f: np.diff(np.diff(f, axis=0), axis=1)
    if isinstance(constraint, kinds.RangeDominance | kinds.Trapezoid):
        (low, high), (start, stop) = (np.searchsorted(axes[at], constraint.range_of(at)) for at in range(2))
        if isinstance(constraint, kinds.RangeDominance):
            yield lambda f: (f[high] - f[low])[None] - (f[:, stop] - f[:, start])[:, None]
        else:
            yield lambda f: np.stack([-np.diff(f[low], axis=0), np.diff(f[high], axis=0)])
    if isinstance(constraint, kinds.JointMonotonic | kinds.MonotonicDominance):
        step, first, second = (
            1 if isinstance(constraint, kinds.JointMonotonic) else -1,
            widths[0][:, None, None],
            widths[1][:, None],
        )

        def along_the_diagonal(f: Array) -> Array:
            """At the four corners of each rectangle of the grid."""
            down, across, sides = np.diff(f, axis=0) / first, np.diff(f, axis=1) / second, (slice(-1), slice(1, None))
            return np.stack([down[:, a] + step * across[b] for a, b in product(sides, sides)]) * np.minimum(
                first, second
            )

        yield along_the_diagonal
