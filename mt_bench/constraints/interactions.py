"""Constraints on two features (Gupta et al., "Multidimensional Shape Constraints", ICML 2020)."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.base import (
    SCALE_PARAMETER,
    Bounds,
    Constraint,
    Scale,
    ShapeConstraint,
    SignClaim,
    as_range,
    ordered_column,
    require_scale,
    seen_range,
)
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
from mt_bench.errors import InfeasibleError, InputError
from mt_bench.schema.columns import Feature, Schema


@dataclass(frozen=True)
class TwoFeatureConstraint(ShapeConstraint):
    """A shape in two features, which holds in the user's units.

    Parameters
    ----------
    bounds : pair of (float, float), default=None
        The range that probes are drawn from for each of the two features, in the order in which they are named.
        A range that is left as None is the training range.
    """

    bounds: tuple[Bounds | None, Bounds | None] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.features[0] == self.features[1]:
            raise InputError(f"{self} names one feature twice. It needs two different ones.")
        if self.bounds is not None:
            if not isinstance(self.bounds, tuple | list) or len(self.bounds) != 2:
                raise InputError(f"The bounds of {self} must be two (low, high) pairs, not {self.bounds!r}.")
            object.__setattr__(self, "bounds", tuple(as_range(f"Each bound of {self}", pair) for pair in self.bounds))

    def resolve(self, schema: Schema) -> Self:
        seen = [seen_range(ordered_column(self, schema, feature)) for feature in self.features]
        first, second = self.bounds or (None, None)
        return dataclasses.replace(self, bounds=(first or seen[0], second or seen[1]))

    def range_of(self, which: int) -> Bounds:
        """Give the range of one feature. The constraint must have been resolved.

        Parameters
        ----------
        which : int
            0 for the first feature, and 1 for the second.

        Returns
        -------
        (float, float)
            Its low and high ends.
        """
        assert self.bounds is not None, "resolve the constraint first"
        bounds = self.bounds[which]
        assert bounds is not None, "resolve the constraint first"
        return bounds

    def random_values(self, count: int, rng: np.random.Generator) -> dict[Feature, Array]:
        values = {}
        for which, feature in enumerate(self.features):
            low, high = self.range_of(which)
            values[feature] = rng.uniform(low, high, size=count)
        return values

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
        positions = self._positions(schema)
        steps = np.array([1, second_step])
        origins = anchors[:, positions]
        all_knots = [sampling.knots_of(position) for position in positions]
        box = np.array(
            [self.range_of(which) if knots is None else knots[[0, -1]] for which, knots in enumerate(all_knots)]
        )

        # How far each anchor can move backwards and forwards before either feature leaves the box.
        reach = np.stack([np.minimum(box[:, 0] - origins, 0), np.maximum(box[:, 1] - origins, 0)]) * steps
        start = reach.min(axis=0).max(axis=1, keepdims=True)
        stop = reach.max(axis=0).min(axis=1, keepdims=True)
        share = draw_uniform(len(anchors), sampling)
        moves = start + (stop - start) * share

        for which, knots in enumerate(all_knots):
            if knots is None or len(knots) <= 2:
                continue
            # The two features take turns to place a probe by their own knots, among those within reach.
            has_turn = np.add.outer(np.arange(len(anchors)), np.arange(sampling.copies)) % 2 == which
            origin = origins[:, [which]]
            step = steps[which]
            knot_shares = np.linspace(0, 1, len(knots))
            first = np.interp(origin + step * start, knots, knot_shares)
            last = np.interp(origin + step * stop, knots, knot_shares)
            by_knots = step * (along_knots(knots, first + (last - first) * share) - origin)
            moves = np.where(has_turn, np.clip(by_knots, start, stop), moves)

        along, anchor_slot = sort_with_anchor(np.zeros(len(anchors)), moves)
        values = {positions[which]: origins[:, which, None] + steps[which] * along for which in range(2)}
        return chain(values, along, anchor_slot, sampling.links, 1)


@dataclass(frozen=True)
class _Dominance(TwoFeatureConstraint):
    """The output rises in two features, and more in one of them.

    Parameters
    ----------
    strong : str or int
        The name or position of the column with the larger effect.
    weak : str or int
        The name or position of the column with the smaller effect.
    """

    strong: Feature
    weak: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.strong, self.weak)

    @property
    def directions(self) -> dict[Feature, int]:
        return {self.strong: 1, self.weak: 1}

    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        strong, weak = self._positions(schema)
        lead_of_earlier_column = (type(self), min(strong, weak), max(strong, weak))
        return [*super().sign_claims(schema), SignClaim(lead_of_earlier_column, 1 if strong < weak else -1)]


@shares_parameters(_Dominance.__doc__, TwoFeatureConstraint.__doc__)
@dataclass(frozen=True)
class MonotonicDominance(_Dominance):
    """One unit of `strong` adds at least as much as one unit of `weak`: ∂f/∂strong ≥ ∂f/∂weak ≥ 0.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import MonotonicDominance
    >>> X = pd.DataFrame({"a": [0.0, 0.5, 1.0], "b": [0.0, 10.0, 2.5]})
    >>> constraint = MonotonicDominance(strong="a", weak="b")
    >>> audit(lambda X: 2 * X["a"] + X["b"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["a"] + 2 * X["b"], X, [constraint])["verdict"].item()
    'refuted'
    """

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        return [self._diagonal(-1, anchors, schema, sampling), *self._rising(1, anchors, schema, sampling)]


@shares_parameters(_Dominance.__doc__, TwoFeatureConstraint.__doc__, SCALE_PARAMETER)
@dataclass(frozen=True)
class RangeDominance(_Dominance):
    """The output rises in both features, and more over the whole range of `strong` than over that of `weak`.

    The ranges are the `bounds`, so the features may be in different units.
    Clipping would break it, so a method that guarantees it refuses `Bounded`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import RangeDominance
    >>> X = pd.DataFrame({"a": [0.0, 0.5, 1.0], "b": [0.0, 10.0, 2.5]})
    >>> constraint = RangeDominance(strong="a", weak="b")
    >>> audit(lambda X: 20 * X["a"] + X["b"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: 2 * X["a"] + X["b"], X, [constraint])["verdict"].item()
    'refuted'
    """

    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_scale(self.scale)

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
    """A shape that treats its two features alike.

    Parameters
    ----------
    a : str or int
        The name or position of one column.
    b : str or int
        The name or position of the other.
    """

    a: Feature
    b: Feature

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.a, self.b)


@shares_parameters(_Pair.__doc__, TwoFeatureConstraint.__doc__, SCALE_PARAMETER)
@dataclass(frozen=True)
class Edgeworth(_Pair):
    """The features are complements: more of one never lowers the other's effect, ∂²f/∂a∂b ≥ 0.

    Clipping would break it, so a method that guarantees it refuses `Bounded`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Edgeworth
    >>> X = pd.DataFrame({"a": [0.0, 0.5, 1.0], "b": [0.0, 10.0, 2.5]})
    >>> constraint = Edgeworth("a", "b")
    >>> audit(lambda X: X["a"] * X["b"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: -X["a"] * X["b"], X, [constraint])["verdict"].item()
    'refuted'
    """

    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_scale(self.scale)

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # The probes form a square grid, and each inequality compares the corners of one rectangle in it.
        side = math.isqrt(max(sampling.copies, 1)) + 1
        spread = dataclasses.replace(sampling, copies=side, stratified=True)
        along_a = self._draw(0, anchors, schema, spread)
        along_b = self._draw(1, anchors, schema, spread)
        a, b = self._positions(schema)
        values = {a: np.repeat(along_a, side, axis=1), b: np.tile(along_b, side)}
        spans = list(combinations(range(side), 2) if sampling.links == "every" else pairwise(range(side)))
        corners = [(i * side + k, i * side + m, j * side + k, j * side + m) for i, j in spans for k, m in spans]
        return [_detached(values, np.array(corners), [-1.0, 1.0, 1.0, -1.0])]


@shares_parameters(_Pair.__doc__, TwoFeatureConstraint.__doc__)
@dataclass(frozen=True)
class JointMonotonic(_Pair):
    """Adding the same amount to both features never lowers the output: ∂f/∂a + ∂f/∂b ≥ 0.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import JointMonotonic
    >>> X = pd.DataFrame({"a": [0.0, 0.5, 1.0], "b": [0.0, 10.0, 2.5]})
    >>> constraint = JointMonotonic("a", "b")
    >>> audit(lambda X: 2 * X["a"] - X["b"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["a"] - 2 * X["b"], X, [constraint])["verdict"].item()
    'refuted'
    """

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        falling: set[int] = set()
        for constraint in constraints:
            if isinstance(constraint, ShapeConstraint):
                falling.update(schema.position(feature) for feature, sign in constraint.directions.items() if sign < 0)
        for joint in constraints:
            if isinstance(joint, JointMonotonic) and falling.issuperset(joint._positions(schema)):
                raise InfeasibleError(
                    f"{joint} contradicts Decreasing on both of its features. Remove one of the three."
                )

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        return [self._diagonal(1, anchors, schema, sampling)]


@shares_parameters(TwoFeatureConstraint.__doc__)
@dataclass(frozen=True)
class Trapezoid(TwoFeatureConstraint):
    """The output rises in `main`, over a span that `conditional` widens at both ends.

    At the low end of `main` the output falls with `conditional`, and at the high end it rises. So a rating, good or
    bad, counts for more the more reviews it rests on.

    Parameters
    ----------
    main : str or int
        The name or position of the column in which the output rises.
    conditional : str or int
        The name or position of the column that says how far to trust `main`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Trapezoid
    >>> X = pd.DataFrame({"stars": [1.0, 3.5, 5.0], "reviews": [2, 40, 9]})
    >>> constraint = Trapezoid(main="stars", conditional="reviews")
    >>> audit(lambda X: (X["stars"] - 3) * X["reviews"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["stars"] * X["reviews"], X, [constraint])["verdict"].item()
    'refuted'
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
