"""Limits in the user's units: on the output, and on its slope."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Bounds, Constraint, OneFeatureConstraint, Scale, as_range
from mt_bench.constraints.stencil import Sampling, Stencil, chain
from mt_bench.errors import InputError, require_choice
from mt_bench.schema.columns import Feature, Schema


def _ends(kind: str, low: float | None, high: float | None) -> Bounds:
    ends: Bounds = as_range(f"The low and high of {kind}", (low, high), open_ends=True)
    if np.isinf(ends).all():
        raise InputError(f"{kind} needs a low, a high or both. Give one.")
    return ends


def _in_words(low: float, high: float) -> str:
    return (
        f"at most {high:g}" if math.isinf(low) else f"at least {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"
    )


@dataclass(frozen=True)
class Bounded(Constraint):
    """The prediction stays between `low` and `high`. With two classes that is the probability.

    Either end may be None.
    """

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        _ = self.ends

    @property
    def ends(self) -> Bounds:
        return _ends("Bounded", self.low, self.high)

    @property
    def features(self) -> tuple[Feature, ...]:
        return ()

    def __str__(self) -> str:
        return f"{type(self).__name__}({_in_words(*self.ends)})"


def output_range(constraints: Iterable[Constraint]) -> Bounds:
    """What all the Bounded constraints allow together."""
    lows, highs = zip((-math.inf, math.inf), *(c.ends for c in constraints if isinstance(c, Bounded)), strict=True)
    return max(lows), min(highs)


def within_bounds(predictions: Array, constraints: Iterable[Constraint], *, classifies: bool) -> Array:
    """Clipping keeps every direction, and brings no prediction further from a label inside the bounds."""
    low, high = output_range(constraints)
    if math.isinf(low) and math.isinf(high):
        return predictions
    return np.clip(predictions, [1 - high, low], [1 - low, high]) if classifies else np.clip(predictions, low, high)


@dataclass(frozen=True)
class Slope(OneFeatureConstraint):
    """For each unit that the feature rises, the output changes by between `low` and `high`, all else being equal.

    Either may be None. A date's unit is a day.
    """

    bounds: Bounds | None = field(default=None, kw_only=True)
    low: float | None = None
    high: float | None = None
    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scale", self.scale, ("probability", "logit"))
        _ = self.ends

    @property
    def ends(self) -> Bounds:
        return _ends(f"Slope({self.feature})", self.low, self.high)

    @property
    def sign(self) -> int:
        """1 if it never lets the output fall, -1 if it never lets it rise, and else 0."""
        return int(self.ends[0] >= 0) - int(self.ends[1] <= 0)

    @property
    def directions(self) -> dict[Feature, int]:
        return {self.feature: self.sign} if self.sign and not self.within else {}

    @property
    def allows_flat(self) -> bool:
        return self.ends[0] <= 0 <= self.ends[1]

    def survives_clipping(self, low: float, high: float) -> bool:
        return self.allows_flat

    def in_units_of(self, unit: float) -> Self:
        """The same demand of the output divided by `unit`."""
        return dataclasses.replace(self, low=self.ends[0] / unit, high=self.ends[1] / unit)

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        along, anchor_slot, usable = self.line(anchors, schema, sampling)
        rising = chain({schema.position(self.feature): along}, along, anchor_slot, sampling.links, 1, usable)
        widths = along[:, rising.terms[:, 1]] - along[:, rising.terms[:, 0]]
        sides = [(sign, -sign * end) for sign, end in zip((1, -1), self.ends, strict=True) if math.isfinite(end)]
        return [
            dataclasses.replace(
                rising,
                terms=np.tile(rising.terms, (len(sides), 1)),
                weights=np.concatenate([sign * rising.weights for sign, _ in sides]),
                active=np.tile(rising.active, len(sides)),
                limits=np.hstack([limit * widths for _, limit in sides]),
            )
        ]

    def __str__(self) -> str:
        return super().__str__().replace(f"({self.feature})", f"({self.feature}, {_in_words(*self.ends)})", 1)
