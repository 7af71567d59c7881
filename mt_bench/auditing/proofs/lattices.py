"""Proving a shape of a lattice from its parameters.

Between the points at which a calibrator bends or crosses a vertex, a lattice is linear in each feature. Along its
other axes it is a mean of vertices. So a shape holds everywhere if it holds on the grid of those points, at each of
those vertices.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.constraints import Edgeworth, JointMonotonic, MonotonicDominance, Ordered, RangeDominance, Trapezoid
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.models.lattice import CalibratedLattice

_ROUNDING = 1e-10  # of the largest vertex

# A linear map from outputs on the grid to quantities that must not be under 0. A last axis passes through it.
Margins = Callable[[Array], Array]


def prove_lattice(lattice: CalibratedLattice, claim: Claim) -> Outcome:
    positions = [claim.schema.position(name) for name in claim.constraint.features]
    if any((np.diff(lattice.keypoints[position]) <= 0).any() for position in positions):
        return Outcome(False, "its keypoints are out of order")
    grid = _grid(lattice, claim, positions)
    conditions = list(_conditions(claim, grid))
    if not conditions:
        return Outcome(False, "there is no proof for this kind")
    n_members = len(lattice.members)
    terms = [_member_outputs(lattice, member, positions, grid) / n_members for member in range(n_members)]
    terms.append(_tail_outputs(lattice, positions, grid))
    tolerance = _ROUNDING * np.abs(lattice.kernel).max()
    for margins in conditions:
        # Each term is taken at its worst vertex, so the true margin is at least this.
        worst = np.sum([margins(outputs).min(axis=-1) for outputs in terms], axis=0)
        if not (worst >= -tolerance).all():
            return Outcome(False, "its parameters allow a violation")
    return Outcome(True, "by its parameters")


def _grid(lattice: CalibratedLattice, claim: Claim, positions: list[int]) -> list[Array]:
    """The points along each constrained feature. For an order, they are each pair's two categories in turn."""
    constraint = claim.constraint
    if isinstance(constraint, Ordered):
        return [claim.pairs.ravel().astype(float)]
    if isinstance(constraint, TwoFeatureConstraint):
        return [_bends(lattice, position, constraint.range_of(axis)) for axis, position in enumerate(positions)]
    return [_bends(lattice, positions[0], ())]


def _bends(lattice: CalibratedLattice, position: int, extra_points: tuple[float, ...]) -> Array:
    """Where the lattice may bend along a feature, and a point beyond each end, for what it does out there."""
    keypoints = lattice.keypoints[position]
    values = lattice.values[position]
    vertices = np.unique(np.concatenate([np.linspace(0, 1, size) for size in lattice.layout.sizes]))
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = (vertices[:, None] - values[:-1]) / np.diff(values)
    is_between_keypoints = (fractions > 1e-6) & (fractions < 1 - 1e-6)
    crossings = (keypoints[:-1] + fractions * np.diff(keypoints))[is_between_keypoints]
    points = np.unique(np.concatenate([keypoints, crossings, extra_points]))
    width = np.ptp(points) or 1.0
    return np.concatenate([[points[0] - width], points, [points[-1] + width]])


def _member_outputs(lattice: CalibratedLattice, member: int, positions: list[int], grid: list[Array]) -> Array:
    """One lattice on the grid, with a last axis for the vertices of its other features."""
    outputs = lattice.kernel[:, member].reshape(lattice.layout.sizes)
    features = lattice.members[member].tolist()  # of each axis of `outputs`, or -1 for an axis of the grid
    for position, points in reversed(list(zip(positions, grid, strict=True))):
        if features.count(position) > 1:  # the lattice is then not linear in it
            return np.full([*map(len, grid), 1], np.nan)
        if position in features:
            axis = features.index(position)
            weights = _vertex_weights(lattice, position, points, outputs.shape[axis])
            outputs = np.tensordot(weights, outputs, (1, axis))
            features.pop(axis)
        else:
            outputs = np.repeat(outputs[None], len(points), axis=0)
        features.insert(0, -1)
    return outputs.reshape(*map(len, grid), -1)


def _vertex_weights(lattice: CalibratedLattice, position: int, points: Array, n_vertices: int) -> Array:
    """(points, vertices): how a feature's values are interpolated between the vertices of its axis."""
    rows = np.zeros((len(points), len(lattice.keypoints)))
    rows[:, position] = points
    calibrated = lattice.calibrate(lattice.positions(rows))[position]
    coordinates = calibrated.clip(0, 1) * (n_vertices - 1)
    return np.asarray(np.maximum(1 - np.abs(coordinates[:, None] - np.arange(n_vertices)), 0))


def _tail_outputs(lattice: CalibratedLattice, positions: list[int], grid: list[Array]) -> Array:
    total = np.zeros([*map(len, grid), 1])
    for axis, (position, points) in enumerate(zip(positions, grid, strict=True)):
        if position in lattice.layout.pinned and lattice.layout.rules[position].convexity:
            shape = [1] * total.ndim
            shape[axis] = len(points)
            total += lattice.tails(lattice.layout.pinned.index(position), points).reshape(shape)
    return total


def _conditions(claim: Claim, grid: list[Array]) -> Iterator[Margins]:
    """All that the constraint asks of the outputs on the grid. Nothing, for a kind that has no proof."""
    constraint = claim.constraint
    if claim.sign:
        yield partial(_rises, axis=0, sign=claim.sign)
    if isinstance(constraint, Ordered):
        yield lambda outputs: outputs[1::2] - outputs[::2]
    if isinstance(constraint, Curved):
        yield partial(_curvatures, points=grid[0], sign=constraint.sign)
    if not isinstance(constraint, TwoFeatureConstraint):
        return
    for axis, feature in enumerate(constraint.features):
        if constraint.directions.get(feature):
            yield partial(_rises, axis=axis, sign=constraint.directions[feature])
    if isinstance(constraint, Edgeworth):
        yield lambda outputs: np.diff(np.diff(outputs, axis=0), axis=1)
    if isinstance(constraint, RangeDominance):
        yield partial(_range_margins, constraint=constraint, grid=grid)
    if isinstance(constraint, Trapezoid):
        yield partial(_trapezoid_margins, constraint=constraint, grid=grid)
    if isinstance(constraint, JointMonotonic):
        yield partial(_diagonal_rises, grid=grid, second_sign=1)
    if isinstance(constraint, MonotonicDominance):
        yield partial(_diagonal_rises, grid=grid, second_sign=-1)


def _rises(outputs: Array, axis: int, sign: int) -> Array:
    return sign * np.diff(outputs, axis=axis)


def _curvatures(outputs: Array, points: Array, sign: int) -> Array:
    widths = np.diff(points)[:, None]
    slopes = np.diff(outputs, axis=0) / widths
    narrower = np.minimum(widths[1:], widths[:-1])  # so that a bend is in the units of the output
    return np.asarray(sign * narrower * np.diff(slopes, axis=0))


def _range_margins(outputs: Array, constraint: RangeDominance, grid: list[Array]) -> Array:
    """By how much the rise over the first feature's range exceeds that over the second's."""
    first_low, first_high = np.searchsorted(grid[0], constraint.range_of(0))
    second_low, second_high = np.searchsorted(grid[1], constraint.range_of(1))
    first_rises = outputs[first_high] - outputs[first_low]
    second_rises = outputs[:, second_high] - outputs[:, second_low]
    return np.asarray(first_rises[None] - second_rises[:, None])


def _trapezoid_margins(outputs: Array, constraint: Trapezoid, grid: list[Array]) -> Array:
    """Along the second feature, the falls at the low end of the first, and the rises at its high end."""
    low, high = np.searchsorted(grid[0], constraint.range_of(0))
    return np.stack([-np.diff(outputs[low], axis=0), np.diff(outputs[high], axis=0)])


def _diagonal_rises(outputs: Array, grid: list[Array], second_sign: int) -> Array:
    """The slope along a diagonal at the four corners of each rectangle of the grid, in the units of the output."""
    first_widths = np.diff(grid[0])[:, None, None]
    second_widths = np.diff(grid[1])[:, None]
    first_slopes = np.diff(outputs, axis=0) / first_widths
    second_slopes = np.diff(outputs, axis=1) / second_widths
    sides = (slice(-1), slice(1, None))
    corners = [first_slopes[:, column] + second_sign * second_slopes[row] for column, row in product(sides, sides)]
    return np.asarray(np.stack(corners) * np.minimum(first_widths, second_widths))
