"""What every constraint offers, and the declaration shared by those on one numeric feature."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.stencil import Sampling, Stencil, Units, draw_values, sort_with_anchor, sums_of_weights
from mt_bench.errors import InputError
from mt_bench.schema.columns import Column, Feature, Schema

Bounds = tuple[float, float]
Scale = Literal["probability", "logit"]


class Constraint(ABC):
    """A frozen declaration. It holds no data and no fitted state."""

    @property
    @abstractmethod
    def features(self) -> tuple[Feature, ...]:
        """The columns that the constraint names."""

    def resolve(self, schema: Schema) -> Self:
        """Check the declaration against a table, and return it with the ranges that it left open filled in."""
        for feature in self.features:
            schema.position(feature)
        return self

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.features))})"

    def stated(self) -> str:
        """Its name, with any bound or order."""
        return str(self)


class ShapeConstraint(Constraint):
    """A constraint on how the output changes between rows that differ only in the named features."""

    @property
    def on_logit(self) -> bool:
        """Whether a classifier must obey it on the log-odds rather than on the probability."""
        return getattr(self, "scale", None) == "logit"

    @property
    def directions(self) -> dict[Feature, int]:
        """The features in which the constraint makes the output rise (1) or fall (-1) everywhere."""
        return {}

    def survives_clipping(self, low: float, high: float) -> bool:
        """Whether a model that obeys it still does when its output is clipped to this range."""
        return False

    @abstractmethod
    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        """Draw probes around `anchors`. The constraint must have been resolved."""


@dataclass(frozen=True)
class Totals:
    """The compiled form of a population constraint: a limit on the mean outputs of groups of real rows.

    With `means[g, k]` the mean of output k over group g, and `gaps = contrast @ (means + offset)`, it asks for
    `sum(abs(gaps)) <= bound` if `summed`, and otherwise for `gaps <= bound` in every entry.
    """

    name: str
    groups: Array  # (n,) group numbers from 0, each of which occurs
    contrast: Array
    bound: float
    summed: bool
    offset: Array | float = 0.0
    weights: Array | None = None  # (n,) of the rows in the means, averaging 1

    @property
    def masses(self) -> Array:
        return np.ones(len(self.groups)) if self.weights is None else self.weights

    @property
    def sizes(self) -> Array:
        return np.bincount(self.groups, self.weights)

    def means(self, outputs: Array) -> Array:
        sums = [np.bincount(self.groups, column * self.masses) for column in outputs.T]
        return np.column_stack(sums) / self.sizes[:, None]

    def on_targets(self, units: Units) -> "Totals":
        """The same limit, for outputs on the scale of the targets."""
        origin = units.origin if sums_of_weights(self.contrast).any() else 0.0  # it cancels in a gap between groups
        return dataclasses.replace(self, bound=self.bound / units.unit, offset=(origin + self.offset) / units.unit)

    def gaps(self, outputs: Array) -> Array:
        return np.asarray(self.contrast @ (self.means(outputs) + self.offset))

    def value(self, outputs: Array) -> float:
        """The bounded quantity, for outputs of shape (n, 1) in regression and (n, classes) otherwise."""
        gaps = self.gaps(outputs)
        return float(np.abs(gaps).sum() if self.summed else gaps.max())


class PopulationConstraint(Constraint):
    """A constraint on the outputs of the real rows, taken together. Its figure is reported as `measure_name`."""

    measure_name: ClassVar[str]

    @property
    def budget(self) -> float | None:
        """The most that `tune` allows the figure to be on validation rows, or None if it is not to judge by it."""
        return None

    @property
    def on_classes(self) -> bool:
        """Whether a classifier must obey it with its predicted classes rather than its probabilities."""
        return getattr(self, "scale", "class") == "class"

    @abstractmethod
    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        """Compile for `rows`. `labels` is (n, 1) in the user's units, or one-hot, and NaN where unknown."""

    def compile_weighted(self, rows: Array, schema: Schema, labels: Array, weights: Array) -> Totals:
        """`compile`, for rows with positive weights. By default the constraint counts each row once."""
        return self.compile(rows, schema, labels)

    @abstractmethod
    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        """The name and value of the figure that is reported, and by how much the constraint is exceeded."""


def as_range(name: str, pair: Any, *, open_ends: bool = False) -> Any:
    """Check a (low, high) argument and return it as a tuple of floats."""
    if pair is None:
        return None
    try:
        low, high = pair
        ends = (float(-np.inf if low is None else low), float(np.inf if high is None else high))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (low, high) of numbers, not {pair!r}.") from None
    if not ends[0] < ends[1] or not (open_ends or np.isfinite(ends).all()):
        raise InputError(f"{name} must be {'' if open_ends else 'finite and '}in rising order, not {pair!r}.")
    return ends


def ordered_column(constraint: Constraint, schema: Schema, feature: Feature) -> Column:
    column = schema[feature]
    if column.kind == "category":
        raise InputError(
            f"{constraint} needs ordered values, but {column.name!r} holds unordered categories. "
            "Declare their order with an Ordered constraint, or make the column numeric."
        )
    return column


def seen_range(column: Column) -> Bounds:
    """The training range. A constant column gets a width, so that it can still be probed."""
    return (column.low, column.high) if column.high > column.low else (column.low, column.low + 1.0)


@dataclass(frozen=True)
class OneFeatureConstraint(ShapeConstraint):
    """A shape along one feature.

    `bounds` is the range that probes are drawn from (by default the training range); they are whole numbers if
    `whole` (by default, if the column's are) and log-uniform if `log`. `within` limits the constraint itself
    to a range, of which either end may be None.
    """

    feature: Feature
    bounds: Bounds | None = None
    _: KW_ONLY
    within: tuple[float | None, float | None] | None = None
    whole: bool | None = None
    log: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", as_range(f"The bounds of {self.feature!r}", self.bounds))
        object.__setattr__(self, "within", as_range(f"`within` of {self.feature!r}", self.within, open_ends=True))

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.feature,)

    @property
    def domain(self) -> Bounds:
        """Where the constraint applies."""
        return as_range("within", self.within or (None, None), open_ends=True)

    @property
    def probed(self) -> Bounds:
        """Where a resolved constraint is probed."""
        assert self.bounds is not None, "resolve the constraint first"
        return max(self.bounds[0], self.domain[0]), min(self.bounds[1], self.domain[1])

    def resolve(self, schema: Schema) -> Self:
        column = ordered_column(self, schema, self.feature)
        resolved = dataclasses.replace(self, bounds=self.bounds or seen_range(column))
        low, high = resolved.probed
        if low >= high:
            raise InputError(f"{self} lies outside the feature's range {resolved.bounds}. Widen `within` or `bounds`.")
        if self.log and low <= 0:
            raise InputError(f"{self} has log=True, which needs positive bounds, not {resolved.bounds}.")
        two_levels = bool(np.floor(high) > np.ceil(low))
        if self.whole and not two_levels:
            raise InputError(f"{self} has whole=True, but its range holds fewer than two whole numbers. Widen it.")
        return dataclasses.replace(resolved, whole=column.whole and two_levels if self.whole is None else self.whole)

    def line(self, anchors: Array, schema: Schema, sampling: Sampling) -> tuple[Array, Array, Array]:
        """Sorted values along the feature, the anchor's slot, and which slots lie where the constraint applies."""
        position = schema.position(self.feature)
        own, knots = anchors[:, position], sampling.knots_of(position)
        drawn = draw_values(own, self.probed, sampling, whole=bool(self.whole), log=self.log, knots=knots)
        along, anchor_slot = sort_with_anchor(own, drawn)
        return along, anchor_slot, (along >= self.domain[0]) & (along <= self.domain[1])

    def __str__(self) -> str:
        where = f" within [{self.domain[0]:g}, {self.domain[1]:g}]" if self.within else ""
        return super().__str__() + where
