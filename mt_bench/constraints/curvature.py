"""Concavity and convexity along one feature."""

import dataclasses
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.base import SCALE_PARAMETER, OneFeatureConstraint, Scale, SignClaim, require_scale
from mt_bench.constraints.stencil import Sampling, Stencil
from mt_bench.schema.columns import Schema


@dataclass(frozen=True)
class Curved(OneFeatureConstraint):
    """The second derivative along one feature keeps one sign."""

    sign: ClassVar[int]  # of the second derivative
    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_scale(self.scale)

    def survives_clipping(self, low: float, high: float) -> bool:
        # A cap keeps a curve concave, and a floor keeps it convex.
        return bool(np.isinf(high if self.sign > 0 else low))

    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        return [SignClaim(("curvature", schema.position(self.feature)), self.sign, self.domain)]

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # Two probes that nearly coincide say nothing about curvature, so they are always spread out.
        spread = dataclasses.replace(sampling, copies=max(sampling.copies, 3), stratified=True)
        along, anchor_slot, usable = self.line(anchors, schema, spread)
        n_slots = along.shape[1]
        strides = [1] if sampling.links == "neighbours" else range(1, n_slots)
        triples = [
            (slot, slot + stride, slot + 2 * stride) for stride in strides for slot in range(n_slots - 2 * stride)
        ]
        terms = np.array(triples, dtype=np.int64).reshape(-1, 3)
        left, middle, right = (along[:, terms[:, term]] for term in range(3))
        active = (left < right) & usable[:, terms].all(axis=2)
        if sampling.links == "ground":
            active &= (terms == anchor_slot[:, None, None]).any(axis=2)
        # The gap between the curve and its chord, so that a violation is in label units.
        share = (middle - left) / np.where(left < right, right - left, 1.0)
        weights = self.sign * np.stack([share - 1, np.ones_like(share), -share], axis=2)
        return [Stencil({schema.position(self.feature): along}, anchor_slot, terms, weights, active)]


@shares_parameters(OneFeatureConstraint.__doc__, SCALE_PARAMETER)
class Concave(Curved):
    """The slope along the feature never rises. With `Increasing`, that is diminishing returns.

    Clipping at the floor of a `Bounded` would break it, so a method that guarantees it refuses that pair.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Concave
    >>> X = pd.DataFrame({"dose": [1.0, 2.5, 4.0]})
    >>> constraint = Concave("dose")
    >>> audit(lambda X: X["dose"] ** 0.5, X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["dose"] ** 2, X, [constraint])["verdict"].item()
    'refuted'
    """

    sign = -1


@shares_parameters(OneFeatureConstraint.__doc__, SCALE_PARAMETER)
class Convex(Curved):
    """The slope along the feature never falls.

    Clipping at the cap of a `Bounded` would break it, so a method that guarantees it refuses that pair.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Convex
    >>> X = pd.DataFrame({"dose": [1.0, 2.5, 4.0]})
    >>> constraint = Convex("dose")
    >>> audit(lambda X: X["dose"] ** 2, X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["dose"] ** 0.5, X, [constraint])["verdict"].item()
    'refuted'
    """

    sign = 1
