"""Auditing a `Peak` or a `Valley` whose turning point nobody has given.

Read "rise" and "fall" as for a peak. A rise that starts at some value puts the turning point after that value, and a
fall that ends at some value puts it before. So the probes narrow the turning point down to a *bracket*, but never pin
it. A model is refuted only by a fall and a later rise, whether in one row or in two.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.checks import CELLS_AT_ONCE, Checks, check
from mt_bench.auditing.probes.coverage import Coverage
from mt_bench.auditing.probes.witness import Witness, larger
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import ShapeConstraint, Stencil
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import along_knots
from mt_bench.constraints.turning import Turning

_N_POINTS = 17  # that are spread over the range at first, beside as many that follow the data
_N_ZOOMS = 4
_N_POINTS_IN_A_ZOOM = 9


@dataclass(frozen=True)
class Located:
    """`turning` has the point that suits the model best, and a violation of any of the `parts` refutes every point.

    `witness` is such a violation, if one was met on the way.
    """

    turning: Turning
    parts: list[ShapeConstraint]
    witness: Witness | None
    n_checks: int


@dataclass(frozen=True)
class _Scan:
    """For each stretch of a grid, the summed falls and rises over all rows, and the largest of each."""

    totals: Array  # (2, stretches): falls, then rises
    largest: list[list[Witness | None]]
    n_checks: int


def locate(views: list[AuditTarget], turning: Turning, outputs: Array) -> Located:
    """For a resolved constraint with no `at`. `outputs` are the model's for the target's own rows."""
    target = views[0]
    position = target.schema.position(turning.feature)
    seen = Coverage.of(target.seen(position), turning.probed).values
    shares = np.linspace(0, 1, _N_POINTS)
    grid = np.union1d(along_knots(seen, shares), along_knots(seen[[0, -1]], shares))
    last_rise, first_fall = turning.probed
    n_checks = 0

    for _ in range(1 + _N_ZOOMS):
        if turning.whole:
            grid = np.unique(grid.round().clip(math.ceil(last_rise), math.floor(first_fall)))
        grid = grid[~target.is_mark(position, grid)]
        if len(grid) < 2:
            break
        scan = _scan(views, turning, grid, outputs)
        n_checks += scan.n_checks
        falls, rises = scan.totals
        bracket = grid[:-1][rises > 0].max(initial=last_rise), grid[1:][falls > 0].min(initial=first_fall)
        if bracket[0] >= bracket[1]:
            return _least_broken(target, turning, grid, scan, n_checks)
        if bracket == (last_rise, first_fall) and n_checks > scan.n_checks:
            break  # the top is flat
        last_rise, first_fall = map(float, bracket)
        grid = np.linspace(last_rise, first_fall, _N_POINTS_IN_A_ZOOM)

    before, _ = turning.placed(last_rise, target.schema).sides()
    _, after = turning.placed(first_fall, target.schema).sides()
    middle = (last_rise + first_fall) / 2
    if target.schema.columns[position].categories:
        middle = round(middle)
    return Located(turning.placed(middle, target.schema), [*_in_range([before, after], turning)], None, n_checks)


def directions_of(constraint: ShapeConstraint) -> list[ShapeConstraint]:
    """A resolved Peak or Valley as its sides, along which the search is sharper. Any other constraint stays whole."""
    if isinstance(constraint, Turning):
        return [*_in_range(constraint.sides(), constraint)]
    return [constraint]


def _in_range(sides: list[Monotonic], turning: Turning) -> list[Monotonic]:
    low, high = turning.probed
    return [side for side in sides if side.domain[0] < high and side.domain[1] > low]


def _scan(views: list[AuditTarget], turning: Turning, grid: Array, outputs: Array) -> _Scan:
    """Ask for no fall and for no rise between neighbours on the grid, in every row."""
    n_rows, n_columns = views[0].rows.shape
    position = views[0].schema.position(turning.feature)
    n_stretches = len(grid) - 1
    neighbours = np.column_stack([np.arange(n_stretches), np.arange(n_stretches) + 1])
    terms = np.tile(neighbours, (2, 1))
    weights = turning.sign * np.repeat([[1.0, -1.0], [-1.0, 1.0]], n_stretches, axis=0)
    totals = np.zeros(len(terms))
    largest: list[Witness | None] = [None] * len(terms)
    step = max(CELLS_AT_ONCE // (len(grid) * n_columns), 1)
    for view in views:
        for anchors in np.split(np.arange(n_rows), range(step, n_rows, step)):
            values = {position: np.tile(grid, (len(anchors), 1))}
            active = np.ones((len(anchors), len(terms)), bool)
            stencil = Stencil(values, np.full(len(anchors), -1), terms, weights, active)
            checks = check(view, turning, anchors, stencil, view.single(outputs))
            totals += np.where(checks.counted, checks.excess, 0).sum(axis=0)
            for number in np.flatnonzero(checks.counted.any(axis=0)).tolist():
                largest[number] = larger(largest[number], Witness.worst_of(view, _only(checks, number)))
    return _Scan(totals.reshape(2, -1), [largest[:n_stretches], largest[n_stretches:]], n_rows * n_stretches)


def _only(checks: Checks, number: int) -> Checks:
    return dataclasses.replace(checks, counted=checks.counted & (np.arange(checks.counted.shape[1]) == number))


def _least_broken(target: AuditTarget, turning: Turning, grid: Array, scan: _Scan, n_checks: int) -> Located:
    """No point suits the model. Take the one with the least falls before it and rises after it."""
    falls, rises = scan.totals
    best = int(np.argmin([falls[:point].sum() + rises[point:].sum() for point in range(len(grid))]))
    largest_falls, largest_rises = scan.largest
    placed = turning.placed(grid[best], target.schema)
    return Located(placed, [placed], larger(*largest_falls[:best], *largest_rises[best:]), n_checks)
