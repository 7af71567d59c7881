"""From declared constraints to the layout of a calibrated lattice: what each calibrator and each axis must obey."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Edgeworth, JointMonotonic, MonotonicDominance, Ordered, RangeDominance, Trapezoid
from mt_bench.constraints.base import Bounds, OneFeatureConstraint, ShapeConstraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.errors import UnsupportedError
from mt_bench.models.lattice import Layout, Pair, Rule
from mt_bench.schema.columns import Column, Schema
from mt_bench.schema.encoding import MAX_ONE_HOT

_MAX_VERTICES = 2**14
_MAX_PAIRED_VERTICES = 2**10  # with two-feature constraints, whose strict projection is a dense problem
_STRAIGHT_SIZE = 4  # behind a straight calibrator, only the lattice's own vertices can bend the curve
_OTHER_METHODS = "Use Moving Targets or SBR."


class _Paired(NamedTuple):
    shape: TwoFeatureConstraint
    positions: list[int]  # of its two features


def draw_members(layout: Layout, n_lattices: int | None, rng: np.random.Generator) -> Array:
    """The feature on each axis of each lattice. Features are dealt evenly, so none is left out."""
    unpinned = np.setdiff1d(np.arange(len(layout.rules)), layout.pinned)
    n_free_axes = len(layout.sizes) - len(layout.pinned)
    if n_free_axes == len(unpinned):
        return np.array([[*layout.pinned, *unpinned]])
    n_wanted = n_lattices or max(len(unpinned), 8)
    n_needed = math.ceil(len(unpinned) / n_free_axes)
    n_uses = np.zeros(len(unpinned))
    members = []
    for _ in range(max(n_wanted, n_needed)):
        least_used = np.argsort(n_uses + rng.random(len(unpinned)))[:n_free_axes]
        n_uses[least_used] += 1
        members.append([*layout.pinned, *unpinned[least_used]])
    return np.array(members)


def plan_layout(
    schema: Schema, shapes: Sequence[ShapeConstraint], *, classifies: bool, size: int, rank: int, n_keypoints: int
) -> Layout:
    """Lay out lattices of `rank` features for resolved constraints, or say why no lattice obeys them."""
    directions = {schema.position(feature): sign for shape in shapes for feature, sign in shape.directions.items()}
    curved = {schema.position(shape.feature): shape.sign for shape in shapes if isinstance(shape, Curved)}
    paired = []
    for shape in shapes:
        _require_expressible(shape, schema, directions, curved, classifies)
        if isinstance(shape, TwoFeatureConstraint):
            paired.append(_Paired(shape, [schema.position(feature) for feature in shape.features]))
    in_pairs = {position for _, positions in paired for position in positions}
    clamped = _clamped_spans(paired)
    straight = _straight_spans(paired)

    rules = []
    buckets = {}
    for position, column in enumerate(schema.columns):
        if column.kind == "category":
            rule, buckets[position] = _categorical_rule(column, _orders_of(position, shapes, schema))
        else:
            # A constraint on two axes carries over to their features only through monotone calibrators.
            direction = directions.get(position, int(position in in_pairs))
            rule = Rule(n_keypoints, direction=direction, convexity=curved.get(position, 0))
        rules.append(dataclasses.replace(rule, clamped=position in clamped, straight=position in straight))

    pinned = tuple(sorted(in_pairs | set(curved)))
    n_free_axes = min(max(rank - len(pinned), 1), len(rules) - len(pinned))
    sizes = [_pinned_size(size, position in curved, position in straight) for position in pinned]
    sizes += [size] * n_free_axes
    _require_few_vertices(sizes, _MAX_PAIRED_VERTICES if paired else _MAX_VERTICES)

    pairs = []
    for shape, (first, second) in paired:
        sign = rules[first].direction * rules[second].direction
        pairs.append(Pair(type(shape), pinned.index(first), pinned.index(second), sign))
    rising = [position in directions or position in curved or bool(rule.order) for position, rule in enumerate(rules)]
    return Layout(tuple(rules), tuple(rising), straight | clamped, buckets, pinned, tuple(sizes), tuple(pairs))


def _orders_of(position: int, shapes: Sequence[ShapeConstraint], schema: Schema) -> list[Ordered]:
    return [shape for shape in shapes if isinstance(shape, Ordered) and schema.position(shape.feature) == position]


def _pinned_size(size: int, is_curved: bool, is_straight: bool) -> int:
    if is_curved:  # curvature survives only an axis along which the lattice is linear
        return 2
    return max(size, _STRAIGHT_SIZE) if is_straight else size


def _require_few_vertices(sizes: list[int], limit: int) -> None:
    if math.prod(sizes) > limit:
        raise UnsupportedError(
            f"A lattice of sizes {sizes} has more than {limit} vertices. Lower lattice_size, lattice_rank or "
            "max_single_features, or put curvature and two-feature constraints on fewer features."
        )


def _require_expressible(
    shape: ShapeConstraint, schema: Schema, directions: dict[int, int], curved: dict[int, int], classifies: bool
) -> None:
    positions = [schema.position(feature) for feature in shape.features]
    signs = [directions.get(position, 0) for position in positions]
    is_only_curved = [position in curved and position not in directions for position in positions]
    if isinstance(shape, OneFeatureConstraint) and shape.within:
        reason = f"a calibrator has one shape over its whole range. {_OTHER_METHODS}"
    elif classifies and getattr(shape, "scale", None) == "probability":
        reason = "a lattice controls the logit, and this shape does not survive the sigmoid. Pass scale='logit'."
    elif isinstance(shape, Edgeworth) and not any(signs):
        reason = "one of its features must be monotone. Add Increasing or Decreasing for one."
    elif isinstance(shape, JointMonotonic) and -1 in signs:
        reason = f"one of its features is Decreasing. {_OTHER_METHODS}"
    elif isinstance(shape, Trapezoid) and positions[1] in curved:
        reason = f"its conditional feature is Concave or Convex. {_OTHER_METHODS}"
    elif isinstance(shape, TwoFeatureConstraint) and any(is_only_curved):
        reason = "one of its features is Concave or Convex but not monotone. Add Increasing or Decreasing for it."
    else:
        return
    raise UnsupportedError(f"A lattice cannot honour {shape}: {reason}")


def _clamped_spans(paired: list[_Paired]) -> dict[int, Bounds]:
    """Constraints that speak of the ends of a range need those ends on the lattice's faces."""
    spans: dict[int, Bounds] = {}
    for shape, positions in paired:
        if not isinstance(shape, RangeDominance | Trapezoid):
            continue
        clamped = positions if isinstance(shape, RangeDominance) else positions[:1]
        for number, position in enumerate(clamped):
            span = shape.range_of(number)
            if spans.setdefault(position, span) != span:
                raise UnsupportedError(
                    f"A lattice cannot honour {shape}: another constraint gives {shape.features[number]!r} "
                    "different bounds. Give both the same."
                )
    return spans


def _straight_spans(paired: list[_Paired]) -> dict[int, Bounds]:
    """Features whose slopes are compared get spans of one width, so that a step means the same on each axis."""
    compared = [pair for pair in paired if isinstance(pair.shape, MonotonicDominance | JointMonotonic)]
    lows: dict[int, float] = {}
    highs: dict[int, float] = {}
    for shape, positions in compared:
        for number, position in enumerate(positions):
            low, high = shape.range_of(number)
            lows[position] = min(low, lows.get(position, low))
            highs[position] = max(high, highs.get(position, high))
    widths = {position: highs[position] - low for position, low in lows.items()}
    for _ in range(len(compared)):  # repeated, so that a width travels along a chain of constraints
        for pair in compared:
            first, second = pair.positions
            widths[first] = widths[second] = max(widths[first], widths[second])
    return {position: (low, low + widths[position]) for position, low in lows.items()}


def _categorical_rule(column: Column, orders: list[Ordered]) -> tuple[Rule, Array]:
    """The rule, and the bucket of each category. The last bucket is for all that have none of their own.

    Ordered categories come first and the count is rounded up, so that the folds of a table share one rule.
    """
    pairs = [(column.code(lower), column.code(higher)) for order in orders for lower, higher in order.pairs]
    ordered_codes = [code for pair in pairs for code in pair]
    common_codes = range(min(len(column.categories), MAX_ONE_HOT))
    codes = list(dict.fromkeys([*ordered_codes, *common_codes]))
    n_buckets = max(16, 2 ** len(codes).bit_length())
    buckets = np.full(len(column.categories) + 1, n_buckets - 1)
    buckets[codes] = np.arange(len(codes))
    order = tuple((int(buckets[lower]), int(buckets[higher])) for lower, higher in pairs)
    return Rule(n_buckets, categorical=True, order=order), buckets
