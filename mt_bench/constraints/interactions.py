"""Constraints on two features (Gupta et al., "Multidimensional Shape Constraints", ICML 2020).

All of them hold in the user's units. `bounds` gives a (low, high) range for each of the two features, in the
order in which they are named; a range left as None is the training range.
"""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Bounds, Scale, ShapeConstraint, as_range, ordered_column, seen_range
from mt_bench.constraints.monotonic import Increasing
from mt_bench.constraints.stencil import (
    Sampling,
    Stencil,
    along_knots,
    chain,
    draw_uniform,
    draw_values,
    sort_with_anchor,
)
from mt_bench.errors import InputError, require_choice
from mt_bench.schema.columns import Feature, Schema


@dataclass(frozen=True)
class TwoFeatureConstraint(ShapeConstraint):
    bounds: tuple[Bounds | None, Bounds | None] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.features[0] == self.features[1]:
            raise InputError(f"{self} names one feature twice. It needs two different ones.")
        require_choice("scale", getattr(self, "scale", "logit"), ("probability", "logit"))
        if self.bounds is not None:
            if not isinstance(self.bounds, tuple | list) or len(self.bounds) != 2:
                raise InputError(f"The bounds of {self} must be two (low, high) pairs, not {self.bounds!r}.")
            object.__setattr__(self, "bounds", tuple(as_range(f"Each bound of {self}", pair) for pair in self.bounds))

    def resolve(self, schema: Schema) -> Self:
        seen = [seen_range(ordered_column(self, schema, feature)) for feature in self.features]
        first, second = self.bounds or (None, None)
        return dataclasses.replace(self, bounds=(first or seen[0], second or seen[1]))

    def range_of(self, which: int) -> Bounds:
        """The resolved range of the first (0) or second (1) feature."""
        assert self.bounds is not None, "resolve the constraint first"
        bounds = self.bounds[which]
        assert bounds is not None, "resolve the constraint first"
        return bounds

    def _positions(self, schema: Schema) -> list[int]:
        return [schema.position(feature) for feature in self.features]

    def _rising(self, which: int, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        rising = Increasing(self.features[which], self.range_of(which)).resolve(schema)
        return rising.compile(anchors, schema, sampling)

    def _draw(self, which: int, anchors: Array, schema: Schema, sampling: Sampling) -> Array:
        position = self._positions(schema)[which]
        knots = sampling.knots_of(position)
        return draw_values(anchors[:, position], self.range_of(which), sampling, whole=False, knots=knots)

    def _diagonal(self, second_step: int, anchors: Array, schema: Schema, sampling: Sampling) -> Stencil:
        """A rising chain through each anchor, in the direction (1, `second_step`), as long as the bounds allow."""
        positions, steps = self._positions(schema), np.array([1, second_step])
        own = anchors[:, positions]
        knots = [sampling.knots_of(position) for position in positions]
        box = np.array([self.range_of(which) if at is None else at[[0, -1]] for which, at in enumerate(knots)])
        reach = np.stack([np.minimum(box[:, 0] - own, 0), np.maximum(box[:, 1] - own, 0)]) * steps
        start, stop = reach.min(axis=0).max(axis=1), reach.max(axis=0).min(axis=1)
        share = draw_uniform(len(anchors), sampling)
        drawn = start[:, None] + (stop - start)[:, None] * share
        for which, at in enumerate(knots):
            if at is not None and len(at) > 2:
                # The two features take turns to place a probe by their own knots, among those within reach.
                turn = np.add.outer(np.arange(len(anchors)), np.arange(sampling.copies)) % 2 == which
                origin, step = own[:, [which]], steps[which]
                first, last = (
                    np.interp(origin + step * end[:, None], at, np.linspace(0, 1, len(at))) for end in (start, stop)
                )
                moves = step * (along_knots(at, first + (last - first) * share) - origin)
                drawn = np.where(turn, np.clip(moves, start[:, None], stop[:, None]), drawn)
        along, anchor_slot = sort_with_anchor(np.zeros(len(anchors)), drawn)
        values = {positions[which]: own[:, which, None] + steps[which] * along for which in range(2)}
        return chain(values, along, anchor_slot, sampling.links, 1)


@dataclass(frozen=True)
class _Dominance(TwoFeatureConstraint):
    strong: Feature
    weak: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.strong, self.weak)

    @property
    def directions(self) -> dict[Feature, int]:
        return {self.strong: 1, self.weak: 1}


@dataclass(frozen=True)
class MonotonicDominance(_Dominance):
    """One unit of `strong` adds at least as much as one unit of `weak`: ∂f/∂strong ≥ ∂f/∂weak ≥ 0."""

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        return [self._diagonal(-1, anchors, schema, sampling), *self._rising(1, anchors, schema, sampling)]


@dataclass(frozen=True)
class RangeDominance(_Dominance):
    """The output rises in both features, and more over the whole range of `strong` than over that of `weak`."""

    scale: Scale = field(default="probability", kw_only=True)

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # A cross is the four ends of the two ranges, seen from one point. The first is seen from the anchor.
        few = dataclasses.replace(sampling, copies=sampling.copies // 4, stratified=False)
        values = {}
        for which, position in enumerate(self._positions(schema)):
            centres = np.column_stack([anchors[:, position], self._draw(which, anchors, schema, few)])
            cross = np.repeat(centres[:, :, None], 4, axis=2)
            cross[:, :, 2 * which : 2 * which + 2] = self.range_of(which)
            values[position] = cross.reshape(len(anchors), -1)
        terms = np.arange(4 * (few.copies + 1)).reshape(-1, 4)
        rising = [stencil for which in range(2) for stencil in self._rising(which, anchors, schema, sampling)]
        return [*rising, _detached(values, terms, [1.0, -1.0, -1.0, 1.0])]


@dataclass(frozen=True)
class _Pair(TwoFeatureConstraint):
    a: Feature
    b: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.a, self.b)


@dataclass(frozen=True)
class Edgeworth(_Pair):
    """The features are complements: more of one never lowers the other's effect, ∂²f/∂a∂b ≥ 0."""

    scale: Scale = field(default="probability", kw_only=True)

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        side = math.isqrt(max(sampling.copies, 1)) + 1
        spread = dataclasses.replace(sampling, copies=side, stratified=True)
        first, second = (self._draw(which, anchors, schema, spread) for which in range(2))
        a, b = self._positions(schema)
        values = {a: np.repeat(first, side, axis=1), b: np.tile(second, side)}
        spans = [(i, j) for i in range(side) for j in range(i + 1, side) if sampling.links == "every" or j == i + 1]
        corners = [(i * side + k, i * side + m, j * side + k, j * side + m) for i, j in spans for k, m in spans]
        return [_detached(values, np.array(corners), [-1.0, 1.0, 1.0, -1.0])]


@dataclass(frozen=True)
class JointMonotonic(_Pair):
    """Adding the same amount to both features never lowers the output: ∂f/∂a + ∂f/∂b ≥ 0."""

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        return [self._diagonal(1, anchors, schema, sampling)]


@dataclass(frozen=True)
class Trapezoid(TwoFeatureConstraint):
    """The output rises in `main`, over a span that `conditional` widens at both ends.

    At the low end of `main` the output falls with `conditional`, and at the high end it rises.
    """

    main: Feature
    conditional: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.main, self.conditional)

    @property
    def directions(self) -> dict[Feature, int]:
        return {self.main: 1}

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        stencils = self._rising(0, anchors, schema, sampling)
        main, conditional = self._positions(schema)
        for end, sign in zip(self.range_of(0), (-1, 1), strict=True):
            along, _ = sort_with_anchor(anchors[:, conditional], self._draw(1, anchors, schema, sampling))
            values = {main: np.full_like(along, end), conditional: along}
            stencils.append(chain(values, along, np.full(len(anchors), -1), sampling.links, sign))
        return stencils


def _detached(values: dict[int, Array], terms: Array, weights: list[float]) -> Stencil:
    """A stencil in which no slot is the anchor and every inequality has the same weights."""
    n_anchors = len(next(iter(values.values())))
    active = np.ones((n_anchors, len(terms)), bool)
    return Stencil(values, np.full(n_anchors, -1), terms, np.tile(weights, (len(terms), 1)), active)
