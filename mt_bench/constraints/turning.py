"""A peak or a valley along one feature."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.base import (
    EVERYWHERE,
    METHOD_PARAMETERS,
    Bounds,
    Constraint,
    OneFeatureConstraint,
    Ranking,
    ShapeConstraint,
    SignClaim,
)
from mt_bench.constraints.monotonic import Decreasing, Increasing, Monotonic
from mt_bench.constraints.stencil import Sampling, Stencil, chain
from mt_bench.errors import InfeasibleError, InputError
from mt_bench.schema.columns import Column, Schema, category_key, days_since_1970

_PARAMETERS = """
    Parameters
    ----------
    at : float, date or category, default=None
        The turning point, which all rows share. It is a value of the column, such as 55, "2024-06-30" or "medium".
        By default `fit` learns it from the training rows. Once resolved, it is the number that stands for that value
        in rows: days since 1970 for a date, and the position for an ordered category.
    within : None
        It is refused. Declare `Increasing` and `Decreasing`, each with its own `within`.
    category : str, default=None
        The ordered category at the position `at`. `resolve` fills it in.
    is_date : bool, default=False
        Whether `at` counts days. `resolve` fills it in.
"""


@dataclass(frozen=True)
class Turning(OneFeatureConstraint):
    """The slope along one feature has one sign up to a turning point, and the other sign after it."""

    sign: ClassVar[int]  # of the slope before the turning point
    bounds: Bounds | None = field(default=None, kw_only=True)
    at: Any = None
    category: str | None = field(default=None, kw_only=True, repr=False, metadata={"derived": True})
    is_date: bool = field(default=False, kw_only=True, repr=False, metadata={"derived": True})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.within:
            raise InputError(
                f"{type(self).__name__} takes no `within`. Declare Increasing and Decreasing, each with its own."
            )
        if not pd.api.types.is_scalar(self.at) or (self.at is not None and pd.isna(self.at)):
            raise InputError(f"`at` of {self} must be one value of the column, not {self.at!r}.")

    def resolve(self, schema: Schema) -> Self:
        resolved = super().resolve(schema)
        if self.at is None:
            return resolved
        column = schema[self.feature]
        return resolved.placed(self._as_number(column), schema)

    def _as_number(self, column: Column) -> float:
        if column.kind == "ordinal":
            return column.code(self.at if self.category is None else self.category)
        is_day = column.kind == "date" and not isinstance(self.at, Real)
        try:
            number = float(days_since_1970(pd.Series([self.at]))[0] if is_day else self.at)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            wanted = "a date, such as 2024-06-30" if column.kind == "date" else "a finite number"
            raise InputError(f"`at` of {self} must be {wanted}, not {self.at!r}.")
        if column.special and column.special.holds(np.array([number]))[0]:
            raise InputError(f"`at` of {self} is {number:g}, which is a special code. Give a real value of the column.")
        return number

    @shares_parameters(METHOD_PARAMETERS)
    def placed(self, number: float, schema: Schema) -> Self:
        """Put the turning point somewhere.

        Parameters
        ----------
        number : float
            The turning point, as rows hold it.

        Returns
        -------
        Peak or Valley
            The same constraint, with that `at`.
        """
        column = schema[self.feature]
        category = category_key(column.categories[round(number)]) if column.kind == "ordinal" else None
        return dataclasses.replace(self, at=float(number), category=category, is_date=column.kind == "date")

    def sides(self) -> list[Monotonic]:
        """State a resolved constraint that has its `at` as two directions.

        Returns
        -------
        list of Increasing or Decreasing
            The resolved directions up to `at`, and from `at` on.
        """
        assert self.at is not None, "place the turning point first"
        low, high = self.probed
        # A side that no training row reaches still holds, so it gets a range to be probed in.
        start = low if low < self.at else self.at - (high - low)
        stop = high if high > self.at else self.at + (high - low)
        return [
            self._side(self.sign, (start, self.at), (None, self.at)),
            self._side(-self.sign, (self.at, stop), (self.at, None)),
        ]

    def _side(self, sign: int, bounds: Bounds, within: tuple[float | None, float | None]) -> Monotonic:
        kind = Increasing if sign > 0 else Decreasing
        low, high = bounds
        whole = bool(self.whole) and math.floor(high) > math.ceil(low)
        return kind(self.feature, bounds, within=within, whole=whole, log=self.log and low > 0)

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        if self.at is None:
            return []
        return [claim for side in self.sides() for claim in side.sign_claims(schema)]

    @shares_parameters(METHOD_PARAMETERS)
    def ruled_out(self, constraints: Sequence[Constraint], schema: Schema) -> list[tuple[Bounds, Constraint]]:
        """Find where other constraints on the column leave no room for the turning point.

        Returns
        -------
        list of ((float, float), Constraint)
            Ranges without their ends, each with the constraint that rules it out.
        """
        position = schema.position(self.feature)
        ranges: list[tuple[Bounds, Constraint]] = []
        for other in constraints:
            if other == self or not isinstance(other, ShapeConstraint):
                continue
            if isinstance(other, Turning) and other.sign != self.sign and schema.position(other.feature) == position:
                ranges.append((EVERYWHERE, other))
            for quantity, sign, (low, high) in other.sign_claims(schema):
                if quantity == ("slope", position):
                    ranges.append(((-math.inf, high) if sign == self.sign else (low, math.inf), other))
                elif quantity == ("curvature", position) and sign == self.sign:  # a convex curve has no peak
                    ranges.append(((low, high), other))
        return ranges

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        for turning in constraints:
            if not isinstance(turning, cls):
                continue
            ruled_out = turning.ruled_out(constraints, schema)
            # If any place is left, then so is the end of one of the ranges.
            ends = [end for where, _ in ruled_out for end in where if math.isfinite(end)]
            places = np.array([0.0, *ends] if turning.at is None else [turning.at])
            if not is_left(places, [where for where, _ in ruled_out]).any():
                opponents = [str(other) for where, other in ruled_out if not is_left(places, [where]).all()]
                raise InfeasibleError(
                    f"{turning.stated()} and {' and '.join(dict.fromkeys(opponents))} contradict each other: "
                    "no curve that turns obeys them all. Remove one."
                )

    def rankings(self, rows: Array, schema: Schema) -> list[Ranking]:
        return [ranking for side in self.sides() for ranking in side.rankings(rows, schema)]

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        assert self.at is not None, "place the turning point first"
        drawn, anchor_slot, _ = self.line(anchors, schema, sampling)
        # The turning point is a probe too, as it alone links the two sides.
        along = np.sort(np.column_stack([drawn, np.full(len(anchors), self.at)]), axis=1)
        anchor_slot = anchor_slot + (drawn[np.arange(len(anchors)), anchor_slot] > self.at)
        values = {schema.position(self.feature): along}
        before = chain(values, along, anchor_slot, sampling.links, self.sign, along <= self.at)
        after = chain(values, along, anchor_slot, sampling.links, -self.sign, along >= self.at)
        both = dataclasses.replace(
            before,
            terms=np.concatenate([before.terms, after.terms]),
            weights=np.concatenate([before.weights, after.weights]),
            active=np.hstack([before.active, after.active]),
        )
        return [both]

    def stated(self) -> str:
        if self.at is None:
            return str(self)
        if self.is_date:
            moment = pd.Timestamp(round(self.at * 86_400), unit="s")
            return f"{self} at {str(moment).removesuffix(' 00:00:00')}"
        if self.category is None and isinstance(self.at, Real):
            return f"{self} at {self.at:g}"
        return f"{self} at {self.category or self.at}"


def is_left(places: Array, ruled_out: Sequence[Bounds]) -> Array:
    """Which of the `places` lie inside none of the ranges."""
    left = np.ones(len(places), bool)
    for low, high in ruled_out:
        left &= (places <= low) | (places >= high)
    return left


def nearest_left(place: float, ruled_out: Sequence[Bounds]) -> float:
    """The nearest place that lies inside none of the ranges. There must be one."""
    places = np.array([place, *(end for where in ruled_out for end in where if math.isfinite(end))])
    places = places[is_left(places, ruled_out)]
    return float(places[np.abs(places - place).argmin()])


def turning_points(constraints: Sequence[Constraint], schema: Schema) -> dict[Hashable, Any]:
    """For each column with a resolved Peak or Valley, its `at` as a value of that column."""
    points = {}
    for turning in constraints:
        if isinstance(turning, Turning):
            column = schema[turning.feature]
            points[column.name] = column.to_values(np.array([turning.at])).tolist()[0]
    return points


@shares_parameters(_PARAMETERS, OneFeatureConstraint.__doc__)
class Peak(Turning):
    """The output rises with the feature up to one turning point and falls after it, all else being equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Peak
    >>> X = pd.DataFrame({"hour": [6.0, 12.5, 22.0]})
    >>> audit(lambda X: -abs(X["hour"] - 17), X, [Peak("hour")])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: -abs(X["hour"] - 17), X, [Peak("hour", at=12)])["verdict"].item()
    'refuted'
    """

    sign = 1


@shares_parameters(_PARAMETERS, OneFeatureConstraint.__doc__)
class Valley(Turning):
    """The output falls with the feature down to one turning point and rises after it, all else being equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Valley
    >>> X = pd.DataFrame({"age": [18.0, 45.5, 80.0]})
    >>> constraint = Valley("age", at=55)
    >>> audit(lambda X: (X["age"] - 55) ** 2, X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: (X["age"] - 30) ** 2, X, [constraint])["verdict"].item()
    'refuted'
    """

    sign = -1
