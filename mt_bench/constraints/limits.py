"""Limits in the user's units: on the output, and on its slope."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.base import (
    Bounds,
    Constraint,
    OneFeatureConstraint,
    Scale,
    SignClaim,
    as_range,
)
from mt_bench.constraints.stencil import Sampling, Stencil, chain
from mt_bench.errors import InfeasibleError, InputError, require_choice
from mt_bench.schema.columns import Feature, Schema


def _ends(kind: str, low: float | None, high: float | None) -> Bounds:
    ends: Bounds = as_range(f"The low and high of {kind}", (low, high), open_ends=True)
    if np.isinf(ends).all():
        raise InputError(f"{kind} needs a low, a high or both. Give one.")
    return ends


def _in_words(low: float, high: float) -> str:
    if math.isinf(low):
        return f"at most {high:g}"
    if math.isinf(high):
        return f"at least {low:g}"
    return f"{low:g} to {high:g}"


def _overlap(one: Bounds, other: Bounds) -> float:
    """The length that two ranges share. It is negative if they lie apart."""
    return min(one[1], other[1]) - max(one[0], other[0])


@dataclass(frozen=True)
class Bounded(Constraint):
    """The prediction stays between `low` and `high`. With two classes that is the probability.

    Every method guarantees it, by clipping its predictions. That would flatten a `Slope` that must not be 0, and would
    break `Edgeworth`, `RangeDominance`, `Convex` under a cap and `Concave` over a floor. A method that guarantees one
    of those refuses the pair. Bounds are refused if they exclude every label or, for a probability or a rate, the
    labels' mean. Ordered classes, and more than two classes, take no bounds. The probability is that of `classes_[1]`.

    Parameters
    ----------
    low : float, default=None
        The floor, in the labels' units. None means that there is none.
    high : float, default=None
        The cap. At least one of `low` and `high` must be given.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Bounded
    >>> X = pd.DataFrame({"area": [40.0, 75.5, 120.0]})
    >>> constraint = Bounded(low=0)
    >>> audit(lambda X: X["area"] - 30, X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["area"] - 50, X, [constraint])["verdict"].item()
    'refuted'
    """

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        _ = self.ends  # which checks them

    @property
    def ends(self) -> Bounds:
        """`low` and `high`, with an infinity for one that is None."""
        return _ends("Bounded", self.low, self.high)

    @property
    def features(self) -> tuple[Feature, ...]:
        return ()

    def __str__(self) -> str:
        return f"{type(self).__name__}({_in_words(*self.ends)})"


def output_range(constraints: Iterable[Constraint]) -> Bounds:
    """What all the Bounded constraints allow together."""
    ranges = [constraint.ends for constraint in constraints if isinstance(constraint, Bounded)]
    floor = max((low for low, _ in ranges), default=-math.inf)
    cap = min((high for _, high in ranges), default=math.inf)
    return floor, cap


def within_bounds(predictions: Array, constraints: Iterable[Constraint], *, classifies: bool) -> Array:
    """Clip the predictions. That keeps every direction, and takes none further from a label inside the bounds."""
    low, high = output_range(constraints)
    if math.isinf(low) and math.isinf(high):
        return predictions
    if classifies:
        return np.clip(predictions, [1 - high, low], [1 - low, high])
    return np.clip(predictions, low, high)


@shares_parameters(OneFeatureConstraint.__doc__)
@dataclass(frozen=True)
class Slope(OneFeatureConstraint):
    """For each unit that the feature rises, the output changes by between `low` and `high`, all else being equal.

    A date's unit is a day. Ordered classes take no slope.

    Some cases are never guaranteed, and only `mt`, `mt-adaptive` and `sbr` encourage them: slopes on more than three
    features, and a slope of a probability or a rate that must not be 0. Nor is a slope beside curvature, `Edgeworth`,
    `RangeDominance` or `Interactions`, or beside anything but a direction on its own feature.

    Parameters
    ----------
    low : float, default=None
        The least change, in the labels' units for each unit of the feature. None means that there is no limit.
    high : float, default=None
        The greatest change. At least one of `low` and `high` must be given.
    scale : {"probability", "logit"}, default="probability"
        Whether a classifier's slope is that of the probability of `classes_[1]`, or that of its log-odds.
        In regression it makes no difference.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Slope
    >>> X = pd.DataFrame({"area": [40.0, 75.5, 120.0]})
    >>> constraint = Slope("area", low=0, high=5)
    >>> audit(lambda X: 3 * X["area"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: 6 * X["area"], X, [constraint])["verdict"].item()
    'refuted'
    """

    bounds: Bounds | None = field(default=None, kw_only=True)
    low: float | None = None
    high: float | None = None
    scale: Scale = field(default="probability", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("The scale of Slope", self.scale, ("probability", "logit"))
        _ = self.ends  # which checks them

    @property
    def ends(self) -> Bounds:
        """`low` and `high`, with an infinity for one that is None."""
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
        """Whether a slope of 0 is within the limits."""
        return self.ends[0] <= 0 <= self.ends[1]

    def survives_clipping(self, low: float, high: float) -> bool:
        return self.allows_flat

    def in_units_of(self, unit: float) -> Self:
        """Convert the limits for an output on another scale.

        Parameters
        ----------
        unit : float
            The positive number that the output is divided by.

        Returns
        -------
        Slope
            The same demand of the divided output.
        """
        return dataclasses.replace(self, low=self.ends[0] / unit, high=self.ends[1] / unit)

    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        if not self.sign:
            return []
        return [SignClaim(("slope", schema.position(self.feature)), self.sign, self.domain)]

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        floor, cap = output_range(constraints)
        slopes = [constraint for constraint in constraints if isinstance(constraint, Slope)]
        by_place: dict[tuple[int, str], list[Slope]] = {}
        for slope in slopes:
            earlier = by_place.setdefault((schema.position(slope.feature), slope.scale), [])
            for other in earlier:
                if _overlap(slope.domain, other.domain) > 0 and _overlap(slope.ends, other.ends) < 0:
                    raise InfeasibleError(f"{other} and {slope} contradict each other. Remove one.")
            earlier.append(slope)
            if slope._least_change() > cap - floor:
                raise InfeasibleError(f"{slope} takes the output outside its Bounded range. Loosen one of them.")

    def _least_change(self) -> float:
        """How far the output must move over the probed range."""
        if self.allows_flat:
            return 0.0
        start, stop = self.probed
        return min(map(abs, self.ends)) * (stop - start)

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        along, anchor_slot, usable = self.line(anchors, schema, sampling)
        rising = chain({schema.position(self.feature): along}, along, anchor_slot, sampling.links, 1, usable)
        widths = along[:, rising.terms[:, 1]] - along[:, rising.terms[:, 0]]
        # Each finite end repeats the chain: fall <= -low * width, and rise <= high * width.
        sides = [(sign, end) for sign, end in zip((1, -1), self.ends, strict=True) if math.isfinite(end)]
        stencil = dataclasses.replace(
            rising,
            terms=np.tile(rising.terms, (len(sides), 1)),
            weights=np.concatenate([sign * rising.weights for sign, _ in sides]),
            active=np.tile(rising.active, len(sides)),
            limits=np.hstack([-sign * end * widths for sign, end in sides]),
        )
        return [stencil]

    def __str__(self) -> str:
        return super().__str__().replace(f"({self.feature})", f"({self.feature}, {_in_words(*self.ends)})", 1)
