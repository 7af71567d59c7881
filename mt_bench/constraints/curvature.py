"""Concavity and convexity along one feature."""

import dataclasses
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import OneFeatureConstraint, Scale
from mt_bench.constraints.stencil import Sampling, Stencil
from mt_bench.errors import require_choice
from mt_bench.schema.columns import Schema


@dataclass(frozen=True)
class Curved(OneFeatureConstraint):
    """Curvature does not survive a sigmoid, so `scale` says whether it binds a probability or its logit."""

    sign: ClassVar[int]  # of the second derivative
    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scale", self.scale, ("probability", "logit"))

    def survives_clipping(self, low: float, high: float) -> bool:
        """A cap keeps a curve concave, and a floor keeps it convex."""
        return bool(np.isinf(high if self.sign > 0 else low))

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # Two probes that nearly coincide say nothing about curvature, so they are always spread out.
        spread = dataclasses.replace(sampling, copies=max(sampling.copies, 3), stratified=True)
        along, anchor_slot, usable = self.line(anchors, schema, spread)
        n_slots = along.shape[1]
        strides = [1] if sampling.links == "neighbours" else range(1, n_slots)
        triples = [(at, at + stride, at + 2 * stride) for stride in strides for at in range(n_slots - 2 * stride)]
        terms = np.array(triples, dtype=np.int64).reshape(-1, 3)
        left, middle, right = (along[:, terms[:, term]] for term in range(3))
        active = (left < right) & usable[:, terms].all(axis=2)
        if sampling.links == "ground":
            active &= (terms == anchor_slot[:, None, None]).any(axis=2)
        # The gap between the curve and its chord, so that a violation is in label units.
        share = (middle - left) / np.where(left < right, right - left, 1.0)
        weights = self.sign * np.stack([share - 1, np.ones_like(share), -share], axis=2)
        return [Stencil({schema.position(self.feature): along}, anchor_slot, terms, weights, active)]


class Concave(Curved):
    """The slope along the feature never rises. With `Increasing`, that is diminishing returns."""

    sign = -1


class Convex(Curved):
    """The slope along the feature never falls."""

    sign = 1
