"""Which basis functions obey a constraint. Training picks its functions by these rules, and proofs check them.

A sum of functions that obey a shape, with coefficients from 0 up, obeys it too. Each rule is enough for the shape to
hold everywhere, tails included. It may turn down a function that happens to obey.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mt_bench.constraints import (
    Edgeworth,
    Interactions,
    JointMonotonic,
    MonotonicDominance,
    RangeDominance,
    ShapeConstraint,
    Trapezoid,
)
from mt_bench.constraints.base import EVERYWHERE, Bounds
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.scales import NEEDS_LINEARITY
from mt_bench.constraints.turning import Turning
from mt_bench.models.basis import BasisFunction, Ramp
from mt_bench.schema.columns import Schema


def obeys(function: BasisFunction, shape: ShapeConstraint, schema: Schema) -> bool:
    """Whether the function is sure to obey a resolved shape."""
    if isinstance(shape, Interactions):
        return is_within_a_group(function.positions, shape.group_positions(schema))
    positions = [schema.position(feature) for feature in shape.features]
    if function.positions.isdisjoint(positions):
        return True
    for kind, rule in _RULES.items():
        if isinstance(shape, kind):
            return rule(function, shape, *positions)
    return False


def needs_linearity(function: BasisFunction, shape: ShapeConstraint, schema: Schema) -> bool:
    """Whether a model must be linear in the function to keep the shape. For other shapes it need only rise in it."""
    if not isinstance(shape, NEEDS_LINEARITY):
        return False
    domain = shape.domain if isinstance(shape, Curved) else EVERYWHERE
    positions = [schema.position(feature) for feature in shape.features]
    return any(_moves(ramp, position, domain) for ramp in function.ramps for position in positions)


def is_within_a_group(positions: frozenset[int], groups: list[tuple[int, ...]]) -> bool:
    """Whether one term of a model may read all these columns."""
    return len(positions) <= 1 or any(positions.issubset(group) for group in groups)


def _slope_sign(ramp: Ramp, move: Mapping[int, int]) -> int:
    """Whether the ramp rises (1), falls (-1) or stays as columns move by the given steps."""
    step = sum(
        sign * move.get(position, 0) for position, sign in zip(ramp.axis.positions, ramp.axis.signs, strict=True)
    )
    return int(np.sign(step) * np.sign(ramp.stop - ramp.start))


def _moves(ramp: Ramp, position: int, domain: Bounds = EVERYWHERE) -> bool:
    """Whether the ramp can change while a column moves within `domain`."""
    if position not in ramp.axis.positions:
        return False
    if not _is_plain(ramp):
        return True
    onwards = math.copysign(math.inf, ramp.stop - ramp.start)
    ends = (-onwards if ramp.tail < 0 else ramp.start, onwards if ramp.tail > 0 else ramp.stop)
    return min(ends) < domain[1] and max(ends) > domain[0]


def _is_plain(ramp: Ramp) -> bool:
    """Whether it lies along one column, in that column's own units."""
    return ramp.axis.signs == (1,)


def _never_falls(function: BasisFunction, move: Mapping[int, int]) -> bool:
    return all(_slope_sign(ramp, move) >= 0 for ramp in function.ramps)


def _obeys_direction(function: BasisFunction, shape: Monotonic, position: int) -> bool:
    moving = [ramp for ramp in function.ramps if _moves(ramp, position, shape.domain)]
    return all(_slope_sign(ramp, {position: shape.sign}) >= 0 for ramp in moving)


def _obeys_turn(function: BasisFunction, shape: Turning, position: int) -> bool:
    return shape.at is not None and all(_obeys_direction(function, side, position) for side in shape.sides())


def _obeys_curvature(function: BasisFunction, shape: Curved, position: int) -> bool:
    """A ramp bends up where it leaves 0, and down where it reaches 1. A tail turns the bend at its end around."""
    reading = [ramp for ramp in function.ramps if position in ramp.axis.positions]
    if len(reading) > 1 and function.combination != "mean":
        return False
    low, high = shape.domain
    for ramp in reading:
        bends = [(ramp.start, -1 if ramp.tail < 0 else 1), (ramp.stop, 1 if ramp.tail > 0 else -1)]
        for place, sign in bends:
            applies = low < place < high or not _is_plain(ramp)
            if applies and sign != shape.sign:
                return False
    return True


def _obeys_monotonic_dominance(function: BasisFunction, shape: MonotonicDominance, strong: int, weak: int) -> bool:
    if not (_never_falls(function, {strong: 1}) and _never_falls(function, {weak: 1})):
        return False
    return _never_falls(function, {strong: 1, weak: -1}) or _is_outrun(function, strong, weak)


def _is_outrun(function: BasisFunction, strong: int, weak: int) -> bool:
    """Whether two ramps of a mean rise with `strong` for ever, in both ways, and faster than any can with `weak`."""
    if function.combination != "mean" or not all(map(_is_plain, function.ramps)):
        return False
    of_strong = [ramp for ramp in function.ramps if strong in ramp.axis.positions]
    of_weak = [ramp for ramp in function.ramps if weak in ramp.axis.positions]
    if len(of_strong) != 2 or len(of_weak) != 1 or of_weak[0].tail:
        return False
    lower, upper = of_strong
    is_endless = lower.tail < 0 < upper.tail and lower.stop == upper.start
    return is_endless and all(ramp.stop - ramp.start <= of_weak[0].stop - of_weak[0].start for ramp in of_strong)


def _obeys_joint_monotonicity(function: BasisFunction, shape: JointMonotonic, a: int, b: int) -> bool:
    return _never_falls(function, {a: 1, b: 1})


def _obeys_edgeworth(function: BasisFunction, shape: Edgeworth, a: int, b: int) -> bool:
    """A product of two ramps that go the same way makes complements, and "any" of them makes substitutes."""
    if any({a, b} <= set(ramp.axis.positions) for ramp in function.ramps):
        return False
    if function.combination == "mean":
        return True
    first, second = function.ramps
    wanted = 1 if function.combination == "all" else -1
    agreements = [
        _slope_sign(first, {a: 1}) * _slope_sign(second, {b: 1}),
        _slope_sign(first, {b: 1}) * _slope_sign(second, {a: 1}),
    ]
    return all(wanted * agreement >= 0 for agreement in agreements)


def _obeys_range_dominance(function: BasisFunction, shape: RangeDominance, strong: int, weak: int) -> bool:
    """Each ramp in the weak column needs one in the strong column that rises as much."""
    if not (_never_falls(function, {strong: 1}) and _never_falls(function, {weak: 1})):
        return False
    if weak not in function.positions:
        return True
    if function.combination != "mean" or not all(map(_is_plain, function.ramps)):
        return False
    rises = []
    for which, position in enumerate((strong, weak)):
        ramps = [ramp for ramp in function.ramps if position in ramp.axis.positions]
        lines = [ramp.unclipped(np.array(shape.range_of(which))) for ramp in ramps]
        if position == weak and any(_is_in_tail(ramp, line) for ramp, line in zip(ramps, lines, strict=True)):
            return False
        rises.append(sum(np.ptp(line.clip(0, 1)) for line in lines))
    return bool(rises[0] >= rises[1])


def _is_in_tail(ramp: Ramp, line: Any) -> bool:
    return bool((ramp.tail < 0 and line.min() < 0) or (ramp.tail > 0 and line.max() > 1))


def _obeys_trapezoid(function: BasisFunction, shape: Trapezoid, main: int, conditional: int) -> bool:
    """At each end of `main`, a ramp in `conditional` must go the right way, unless the other ramp switches it off."""
    if not _never_falls(function, {main: 1}):
        return False
    for number, ramp in enumerate(function.ramps):
        for end, sign in zip(shape.range_of(0), (-1, 1), strict=True):
            goes_against = _slope_sign(ramp, {conditional: sign}) < 0
            if goes_against and not _is_switched_off(function, number, main, end):
                return False
    return True


def _is_switched_off(function: BasisFunction, number: int, position: int, value: float) -> bool:
    """Whether one ramp of a product has no effect while a column has this value. Nothing switches a tail off."""
    if function.combination == "mean" or function.ramps[number].tail:
        return False
    other = function.ramps[1 - number]
    if not _is_plain(other) or other.axis.positions != (position,):
        return False
    height = float(other.unclipped(np.array(value)))
    return height <= 0 if function.combination == "all" else height >= 1


_RULES: dict[type, Callable[..., bool]] = {
    Monotonic: _obeys_direction,
    Turning: _obeys_turn,
    Curved: _obeys_curvature,
    MonotonicDominance: _obeys_monotonic_dominance,
    JointMonotonic: _obeys_joint_monotonicity,
    Edgeworth: _obeys_edgeworth,
    RangeDominance: _obeys_range_dominance,
    Trapezoid: _obeys_trapezoid,
}
