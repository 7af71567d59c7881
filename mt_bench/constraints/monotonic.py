"""Monotonicity in a number, and a partial order on categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import listed
from mt_bench.constraints.base import Constraint, OneFeatureConstraint, ShapeConstraint
from mt_bench.constraints.stencil import Sampling, Stencil, chain
from mt_bench.errors import InputError
from mt_bench.schema.columns import Feature, Schema, category_key

_Pairs = tuple[tuple[int, int], ...]


class Monotonic(OneFeatureConstraint):
    sign: ClassVar[int]

    @property
    def directions(self) -> dict[Feature, int]:
        return {} if self.within else {self.feature: self.sign}

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        along, anchor_slot, usable = self.line(anchors, schema, sampling)
        return [chain({schema.position(self.feature): along}, along, anchor_slot, sampling.links, self.sign, usable)]


class Increasing(Monotonic):
    """A higher value of the feature never lowers the output, all else being equal."""

    sign = 1


class Decreasing(Monotonic):
    """A higher value of the feature never raises the output, all else being equal."""

    sign = -1


@dataclass(frozen=True)
class Ordered(ShapeConstraint):
    """For each (lower, higher) pair of categories, the output at `lower` is at most that at `higher`."""

    feature: Feature
    pairs: Sequence[tuple[Any, Any]]

    def stated(self) -> str:
        return f"{self} with {listed((f'{low} ≤ {high}' for low, high in self.pairs), 8)}"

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
        place = {level: at for at, level in enumerate(self.levels)}
        return tuple((place[category_key(lower)], place[category_key(higher)]) for lower, higher in self.pairs)

    def closure(self, *, strict: bool = True) -> Array:
        """`closure[i, j]` is True if the pairs put `levels[i]` below `levels[j]`, directly or not.

        Without `strict`, each level also counts as below itself.
        """
        below = _closure(self._numbered_pairs())
        return below.copy() if strict else below | np.eye(len(below), dtype=bool)

    def codes(self, schema: Schema) -> Array:
        column = schema[self.feature]
        known = _codes_by_key(*column.categories)
        return np.array([known[level] if level in known else column.code(level) for level in self.levels], dtype=float)

    def resolve(self, schema: Schema) -> Self:
        self.codes(schema)
        return self

    def survives_clipping(self, low: float, high: float) -> bool:
        return True

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # Categories are few, so every block visits all the named ones, whatever the number of copies.
        position, codes, below = schema.position(self.feature), self.codes(schema), self.closure()
        if sampling.links == "neighbours":
            # A link with no level between its ends is one of the declared pairs.
            terms = np.array(
                [(i, j) for i, j in sorted(set(self._numbered_pairs())) if not (below[i] & below[:, j]).any()]
            )
        else:
            terms = np.argwhere(below)
        is_own = anchors[:, position, None] == codes
        anchor_slot = np.where(is_own.any(axis=1), is_own.argmax(axis=1), -1)
        active = np.ones((len(anchors), len(terms)), bool)
        if sampling.links == "ground":
            active = (terms == anchor_slot[:, None, None]).any(axis=2)
        values = {position: np.tile(codes, (len(anchors), 1))}
        return [Stencil(values, anchor_slot, terms, np.tile([1.0, -1.0], (len(terms), 1)), active)]


def merged_orders(constraints: Sequence[Constraint], schema: Schema) -> dict[int, Ordered]:
    """All Ordered constraints on each column as one, by the column's position. A cycle among them is refused."""
    by_column: dict[int, list[Ordered]] = {}
    for order in (constraint for constraint in constraints if isinstance(constraint, Ordered)):
        by_column.setdefault(schema.position(order.feature), []).append(order)
    return {
        position: Ordered(last.feature, [pair for order in (*earlier, last) for pair in order.pairs])
        if earlier
        else last
        for position, (*earlier, last) in by_column.items()
    }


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
