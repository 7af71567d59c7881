"""Monotonicity in a number, and a partial order on categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench._utils.words import listed
from mt_bench.constraints.base import (
    METHOD_PARAMETERS,
    Constraint,
    OneFeatureConstraint,
    Ranking,
    ShapeConstraint,
    SignClaim,
)
from mt_bench.constraints.stencil import Sampling, Stencil, chain
from mt_bench.errors import InputError
from mt_bench.schema.columns import Feature, Schema, category_key

_Pairs = tuple[tuple[int, int], ...]


class Monotonic(OneFeatureConstraint):
    """The slope along one feature keeps one sign."""

    sign: ClassVar[int]

    @property
    def directions(self) -> dict[Feature, int]:
        return {} if self.within else {self.feature: self.sign}

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        return [SignClaim(("slope", schema.position(self.feature)), self.sign, self.domain)]

    def rankings(self, rows: Array, schema: Schema) -> list[Ranking]:
        position = schema.position(self.feature)
        values = rows[:, position]
        low, high = self.domain
        applies = (values >= low) & (values <= high) & ~schema.columns[position].is_off_scale(values)
        members = np.flatnonzero(applies)
        return [Ranking(position, members, self.sign * values[members])]

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        along, anchor_slot, usable = self.line(anchors, schema, sampling)
        values = {schema.position(self.feature): along}
        return [chain(values, along, anchor_slot, sampling.links, self.sign, usable)]


@shares_parameters(OneFeatureConstraint.__doc__)
class Increasing(Monotonic):
    """A higher value of the feature never lowers the output, all else being equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Increasing
    >>> X = pd.DataFrame({"area": [40.0, 75.5, 120.0]})
    >>> constraint = Increasing("area")
    >>> audit(lambda X: 3 * X["area"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: (X["area"] - 80) ** 2, X, [constraint])["verdict"].item()
    'refuted'
    """

    sign = 1


@shares_parameters(OneFeatureConstraint.__doc__)
class Decreasing(Monotonic):
    """A higher value of the feature never raises the output, all else being equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Decreasing
    >>> X = pd.DataFrame({"age": [18.0, 45.5, 80.0]})
    >>> constraint = Decreasing("age", within=(None, 50))
    >>> audit(lambda X: (X["age"] - 50) ** 2, X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: (X["age"] - 30) ** 2, X, [constraint])["verdict"].item()
    'refuted'
    """

    sign = -1


@dataclass(frozen=True)
class Ordered(ShapeConstraint):
    """For each (lower, higher) pair of categories, the output at `lower` is at most that at `higher`.

    Parameters
    ----------
    feature : str or int
        The column's name, or its position in an array. It is read as categories, even if it holds numbers.
    pairs : sequence of (category, category)
        The (lower, higher) pairs, which are compared with all else equal. The order may be partial,
        and a category that no pair names is free. Pairs that form a cycle are refused.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Ordered
    >>> X = pd.DataFrame({"grade": ["C", "B", "A"]})
    >>> constraint = Ordered("grade", [("C", "B"), ("B", "A")])
    >>> audit(lambda X: 1.0 * (X["grade"] == "A"), X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: 1.0 * (X["grade"] == "B"), X, [constraint])["verdict"].item()
    'refuted'
    """

    feature: Feature
    pairs: Sequence[tuple[Any, Any]]

    def stated(self) -> str:
        pairs = [f"{lower} ≤ {higher}" for lower, higher in self.pairs]
        return f"{self} with {listed(pairs, 8)}"

    def __post_init__(self) -> None:
        given = list(self.pairs) if np.iterable(self.pairs) else []
        if not given or any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in given):
            raise InputError(f"{self} needs a list of (lower, higher) category pairs, not {self.pairs!r}.")
        object.__setattr__(self, "pairs", tuple(tuple(pair) for pair in given))
        try:
            _from_the_top(self._numbered_pairs())
        except CycleError:
            raise InputError(
                f"The pairs of {self} contradict each other: they form a cycle. Remove one of them."
            ) from None

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.feature,)

    @property
    def levels(self) -> list[str]:
        """The categories that the pairs name."""
        return list(dict.fromkeys(category_key(category) for pair in self.pairs for category in pair))

    def _numbered_pairs(self) -> _Pairs:
        """The pairs as positions in `levels`."""
        number_of = {level: number for number, level in enumerate(self.levels)}
        return tuple((number_of[category_key(lower)], number_of[category_key(higher)]) for lower, higher in self.pairs)

    def closure(self, *, strict: bool = True) -> Array:
        """Work out which of the `levels` lie below which, directly or through other pairs.

        Parameters
        ----------
        strict : bool, default=True
            If False, each level also counts as below itself.

        Returns
        -------
        ndarray of shape (n_levels, n_levels)
            Entry `[i, j]` is True if `levels[i]` is below `levels[j]`.
        """
        below = _closure(self._numbered_pairs())
        return below.copy() if strict else below | np.eye(len(below), dtype=bool)

    @shares_parameters(METHOD_PARAMETERS)
    def codes(self, schema: Schema) -> Array:
        """Look up the `levels` among the column's categories. An unknown one is refused.

        Returns
        -------
        ndarray of shape (n_levels,)
            The code that stands for each level in rows.
        """
        column = schema[self.feature]
        known = _codes_by_key(*column.categories)
        return np.array([known[level] if level in known else column.code(level) for level in self.levels], dtype=float)

    def resolve(self, schema: Schema) -> Self:
        self.codes(schema)
        return self

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        merged_orders(constraints, schema)  # which refuses a cycle through several constraints

    def rankings(self, rows: Array, schema: Schema) -> list[Ranking]:
        position = schema.position(self.feature)
        values = rows[:, position]
        rankings = []
        for lower, higher in self.codes(schema)[np.argwhere(self.closure())]:
            members = np.flatnonzero((values == lower) | (values == higher))
            rankings.append(Ranking(position, members, values[members] == higher))
        return rankings

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # Categories are few, so every block visits all the named ones, whatever the number of copies.
        position = schema.position(self.feature)
        codes = self.codes(schema)
        terms = self._direct_links() if sampling.links == "neighbours" else np.argwhere(self.closure())
        is_anchor = anchors[:, position, None] == codes
        anchor_slot = np.where(is_anchor.any(axis=1), is_anchor.argmax(axis=1), -1)
        if sampling.links == "ground":
            active = (terms == anchor_slot[:, None, None]).any(axis=2)
        else:
            active = np.ones((len(anchors), len(terms)), bool)
        values = {position: np.tile(codes, (len(anchors), 1))}
        return [Stencil(values, anchor_slot, terms, np.tile([1.0, -1.0], (len(terms), 1)), active)]

    def _direct_links(self) -> Array:
        """The declared pairs that have no level between their ends. They imply all the others."""
        below = self.closure()
        declared = sorted(set(self._numbered_pairs()))
        return np.array([(lower, higher) for lower, higher in declared if not (below[lower] & below[:, higher]).any()])


def merged_orders(constraints: Sequence[Constraint], schema: Schema) -> dict[int, Ordered]:
    """All Ordered constraints on each column as one, by the column's position. A cycle among them is refused."""
    by_column: dict[int, list[Ordered]] = {}
    for constraint in constraints:
        if isinstance(constraint, Ordered):
            by_column.setdefault(schema.position(constraint.feature), []).append(constraint)
    return {position: _merged(orders) for position, orders in by_column.items()}


def _merged(orders: list[Ordered]) -> Ordered:
    if len(orders) == 1:
        return orders[0]
    return Ordered(orders[-1].feature, [pair for order in orders for pair in order.pairs])


def _from_the_top(pairs: _Pairs) -> list[tuple[int, list[int]]]:
    """Each level with those directly above it, and after all of them. A cycle raises CycleError."""
    above: dict[int, list[int]] = {}
    for lower, higher in pairs:
        above.setdefault(lower, []).append(higher)
    return [(level, above.get(level, [])) for level in TopologicalSorter(above).static_order()]


@lru_cache(maxsize=32)
def _closure(pairs: _Pairs) -> Array:
    levels = _from_the_top(pairs)
    below = np.zeros((len(levels), len(levels)), bool)
    for level, above in levels:
        below[level] = below[above].any(axis=0)
        below[level, above] = True
    return below


@lru_cache(maxsize=32, typed=True)  # True and 1 are equal, but spelt differently
def _codes_by_key(*categories: Any) -> dict[str, int]:
    return {category_key(category): code for code, category in reversed(list(enumerate(categories)))}
