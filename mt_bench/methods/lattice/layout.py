"""From declared constraints to the layout of a calibrated lattice: what each calibrator and each axis must obey."""

import dataclasses
import math
from collections.abc import Sequence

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


def draw_members(layout: Layout, n_lattices: int | None, rng: np.random.Generator) -> Array:
    """The feature on each axis of each lattice. Features are dealt evenly, so none is left out."""
    others = np.setdiff1d(np.arange(len(layout.rules)), layout.pinned)
    room = len(layout.sizes) - len(layout.pinned)
    if room == len(others):
        return np.array([[*layout.pinned, *others]])
    members, uses = [], np.zeros(len(others))
    for _ in range(max(n_lattices or max(len(others), 8), math.ceil(len(others) / room))):
        picked = np.argsort(uses + rng.random(len(others)))[:room]
        uses[picked] += 1
        members.append([*layout.pinned, *others[picked]])
    return np.array(members)


def plan(
    schema: Schema, shapes: Sequence[ShapeConstraint], *, classify: bool, size: int, rank: int, n_keypoints: int
) -> Layout:
    """Lay out lattices of `rank` features for resolved constraints, or say why no lattice obeys them."""
    directions = {schema.position(feature): sign for shape in shapes for feature, sign in shape.directions.items()}
    curved = {schema.position(shape.feature): shape.sign for shape in shapes if isinstance(shape, Curved)}
    for shape in shapes:
        _require_expressible(shape, schema, directions, curved, classify)
    paired = [(c, [*map(schema.position, c.features)]) for c in shapes if isinstance(c, TwoFeatureConstraint)]
    tied = {at for _, positions in paired for at in positions}
    clamps, straights = _clamped_spans(paired), _straight_spans(paired)
    rules, buckets = [], {}
    for at, column in enumerate(schema.columns):
        if column.kind == "category":
            orders = [c for c in shapes if isinstance(c, Ordered) and schema.position(c.feature) == at]
            rule, buckets[at] = _categorical_rule(column, orders)
        else:
            rule = Rule(n_keypoints, direction=directions.get(at, int(at in tied)), convexity=curved.get(at, 0))
        rules.append(dataclasses.replace(rule, clamped=at in clamps, straight=at in straights))
    pinned = tuple(sorted(tied | set(curved)))
    # Curvature survives only an axis along which the lattice is linear.
    sizes = [2 if at in curved else max(size, _STRAIGHT_SIZE) if at in straights else size for at in pinned]
    sizes += [size] * min(max(rank - len(pinned), 1), len(rules) - len(pinned))
    limit = _MAX_PAIRED_VERTICES if paired else _MAX_VERTICES
    if math.prod(sizes) > limit:
        raise UnsupportedError(
            f"A lattice of sizes {sizes} has more than {limit} vertices. Lower lattice_size, lattice_rank or "
            "max_single_features, or put curvature and two-feature constraints on fewer features."
        )
    pairs = tuple(
        Pair(type(shape), pinned.index(a), pinned.index(b), rules[a].direction * rules[b].direction)
        for shape, (a, b) in paired
    )
    rising = tuple(at in directions or at in curved or bool(rule.order) for at, rule in enumerate(rules))
    return Layout(tuple(rules), rising, straights | clamps, buckets, pinned, tuple(sizes), pairs)


def _require_expressible(
    shape: ShapeConstraint, schema: Schema, directions: dict[int, int], curved: dict[int, int], classify: bool
) -> None:
    positions = [schema.position(feature) for feature in shape.features]
    if isinstance(shape, OneFeatureConstraint) and shape.within:
        reason = f"a calibrator has one shape over its whole range. {_OTHER_METHODS}"
    elif classify and getattr(shape, "scale", None) == "probability":
        reason = "a lattice controls the logit, and this shape does not survive the sigmoid. Pass scale='logit'."
    elif isinstance(shape, Edgeworth) and not any(at in directions for at in positions):
        reason = "one of its features must be monotone. Add Increasing or Decreasing for one."
    elif isinstance(shape, JointMonotonic) and any(directions.get(at) == -1 for at in positions):
        reason = f"one of its features is Decreasing. {_OTHER_METHODS}"
    elif isinstance(shape, Trapezoid) and positions[1] in curved:
        reason = f"its conditional feature is Concave or Convex. {_OTHER_METHODS}"
    elif isinstance(shape, TwoFeatureConstraint) and any(at in curved and at not in directions for at in positions):
        reason = "one of its features is Concave or Convex but not monotone. Add Increasing or Decreasing for it."
    else:
        return
    raise UnsupportedError(f"A lattice cannot honour {shape}: {reason}")


def _clamped_spans(paired: list[tuple[TwoFeatureConstraint, list[int]]]) -> dict[int, Bounds]:
    """Constraints that speak of the ends of a range need those ends on the lattice's faces."""
    spans: dict[int, Bounds] = {}
    for shape, positions in paired:
        for which in range(2 if isinstance(shape, RangeDominance) else int(isinstance(shape, Trapezoid))):
            if spans.setdefault(positions[which], shape.range_of(which)) != shape.range_of(which):
                raise UnsupportedError(
                    f"A lattice cannot honour {shape}: another constraint gives {shape.features[which]!r} "
                    "different bounds. Give both the same."
                )
    return spans


def _straight_spans(paired: list[tuple[TwoFeatureConstraint, list[int]]]) -> dict[int, Bounds]:
    """Features whose slopes are compared get spans of one width, so that a step means the same on each axis."""
    compared = [(shape, at) for shape, at in paired if isinstance(shape, MonotonicDominance | JointMonotonic)]
    lows: dict[int, float] = {}
    highs: dict[int, float] = {}
    for shape, positions in compared:
        for which, at in enumerate(positions):
            low, high = shape.range_of(which)
            lows[at], highs[at] = min(low, lows.get(at, low)), max(high, highs.get(at, high))
    widths = {at: highs[at] - lows[at] for at in lows}
    for _, (a, b) in compared * len(compared):  # repeated, so that a width travels along a chain of constraints
        widths[a] = widths[b] = max(widths[a], widths[b])
    return {at: (lows[at], lows[at] + widths[at]) for at in lows}


def _categorical_rule(column: Column, orders: list[Ordered]) -> tuple[Rule, Array]:
    """Named categories come first and the count is rounded up, so that the folds of a table share one rule."""
    pairs = [(column.code(lower), column.code(higher)) for order in orders for lower, higher in order.pairs]
    named = [code for pair in pairs for code in pair]
    own = list(dict.fromkeys([*named, *range(min(len(column.categories), MAX_ONE_HOT))]))
    n_buckets = max(16, 2 ** len(own).bit_length())
    buckets = np.full(len(column.categories) + 1, n_buckets - 1)
    buckets[own] = np.arange(len(own))
    order = tuple((int(buckets[lower]), int(buckets[higher])) for lower, higher in pairs)
    return Rule(n_buckets, categorical=True, order=order), buckets
