"""Where a shape constraint is probed: over its whole range, over that range without strays, and along the data.

A *stray* is a value that lies far from the rest; `outliers.cores` finds them.
"""

import dataclasses
from dataclasses import dataclass
from itertools import product

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.outliers import cores
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import RangeDominance, ShapeConstraint, Trapezoid
from mt_bench.constraints.base import Bounds, OneFeatureConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.constraints.stencil import along_knots

_STRAY_JUMP = 2.0
_EVEN = 0.5  # data fill a range evenly if each tenth of their values spans at least this much of a tenth of it


@dataclass(frozen=True)
class Coverage:
    """How one feature's data lie within the bounds that are probed."""

    ranges: list[Array]  # (low, high): the bounds, then ever narrower ones that leave out strays
    values: Array  # the distinct values and the two bounds, sorted

    @classmethod
    def of(cls, seen: Array, bounds: Bounds) -> "Coverage":
        # A bound counts as a value, for a stray among the training rows may have set it.
        values = np.unique(np.concatenate([seen[(seen >= bounds[0]) & (seen <= bounds[1])], bounds]))
        inner = [values[core][[0, -1]] for core in cores(values, _STRAY_JUMP, 0.5)]
        return cls([np.array(bounds), *inner], values)

    @property
    def is_even(self) -> bool:
        tenths = np.diff(along_knots(self.values, np.linspace(0, 1, 11)))
        return bool(tenths.min() >= _EVEN * tenths.mean())


@dataclass(frozen=True)
class Sweep:
    """One round of probes around every row. Without `knots` they are spread over the constraint's bounds."""

    constraint: ShapeConstraint
    knots: dict[int, Array] | None = None


def plan_sweeps(target: AuditTarget, declared: ShapeConstraint) -> list[Sweep]:
    """The sweeps for a constraint, of which the first is over the narrowest ranges.

    A stray value adds sweeps and leaves the others as they were, so it cannot thin out the probes among the data.
    """
    constraint = declared.resolve(target.schema)
    if isinstance(constraint, OneFeatureConstraint):
        bounds = [constraint.probed]
    elif isinstance(constraint, TwoFeatureConstraint):
        bounds = [constraint.range_of(0), constraint.range_of(1)]
    else:
        return [Sweep(constraint)]
    positions = [target.schema.position(feature) for feature in constraint.features]
    coverages = {
        position: Coverage.of(target.seen(position), ends) for position, ends in zip(positions, bounds, strict=False)
    }
    sweeps = [Sweep(constraint)]
    _, *narrower = product(*(coverage.ranges for coverage in coverages.values()))
    for ranges in narrower:
        knots = dict(zip(coverages, ranges, strict=True))
        sweeps.insert(0, Sweep(_with_ends(target, declared, constraint, ranges), knots))
    if not all(coverage.is_even for coverage in coverages.values()):
        knots = {position: coverage.values for position, coverage in coverages.items()}
        sweeps.append(Sweep(constraint, knots))
    return sweeps


def _with_ends(
    target: AuditTarget, declared: ShapeConstraint, resolved: ShapeConstraint, ranges: tuple[Array, ...]
) -> ShapeConstraint:
    """Two kinds speak of a range's ends. Where neither the user nor the model's training fixed those, no stray may."""
    if not isinstance(declared, RangeDominance | Trapezoid) or resolved in (target.predictor.constraints or ()):
        return resolved
    ends = []
    for given, (low, high) in zip(declared.bounds or (None, None), ranges, strict=True):
        ends.append(given or (float(low), float(high)))
    return dataclasses.replace(declared, bounds=(ends[0], ends[1])).resolve(target.schema)
