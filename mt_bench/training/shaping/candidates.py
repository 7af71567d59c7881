"""Choosing the basis functions for a table and its shapes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import (
    Constraint,
    Edgeworth,
    Interactions,
    JointMonotonic,
    MonotonicDominance,
    RangeDominance,
    ShapeConstraint,
    Slope,
    Trapezoid,
)
from mt_bench.constraints.base import EVERYWHERE, OneFeatureConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.scales import NEEDS_LINEARITY
from mt_bench.constraints.turning import Turning
from mt_bench.models.basis import Basis, BasisFunction, ColumnSum, Ramp
from mt_bench.models.basis_rules import needs_linearity, obeys
from mt_bench.models.shaped import Shaping
from mt_bench.schema.columns import Schema
from mt_bench.training.directions import shaped_positions
from mt_bench.training.shaping.ramps import RampMaker

# Functions of several columns multiply quickly. They get the most of these pieces with which they stay few enough.
_PIECES_IN_A_PAIR = (24, 16, 12, 8, 6, 4, 3, 2, 1)
_MOST_FOR_A_DECLARED_PAIR = 160
_MOST_FOR_OTHER_PAIRS = 100
_TRAPEZOID_PIECES = 3
_TIMES_AS_STEEP = (1, 1.5, 4, 16)  # a strong column's line, against a weak one's
_ABOVE_ROUNDING = 1.001


def choose_shaping(constraints: Sequence[Constraint], schema: Schema, rows: Array) -> Shaping | None:
    """The basis functions for unfilled `rows`, or None if signs are enough for all constraints."""
    hidden = shaped_positions(constraints, schema)
    if not hidden:
        return None
    candidates = _Candidates(_shapes_to_obey(constraints), schema, rows, hidden)
    fills = tuple(schema.columns[position].fill for position in hidden)
    return Shaping(tuple(hidden), fills, Basis(tuple(candidates.derived())), Basis(tuple(candidates.linear())))


def learner_signs(shaping: Shaping, signs: Array, constraints: Sequence[Constraint], schema: Schema) -> Array:
    """The encoder's `signs`, and then 1 for each derived input in which a model must rise, or 0 where it is free."""
    shapes = _shapes_to_obey(constraints)
    derived_signs = []
    for function in shaping.derived.functions:
        may_fall = all(obeys(function.mirrored(), shape, schema) for shape in shapes)
        derived_signs.append(0 if may_fall else 1)
    signs = np.append(signs, derived_signs).astype(int)
    signs[list(shaping.hidden)] = 0
    return signs


def _shapes_to_obey(constraints: Sequence[Constraint]) -> list[ShapeConstraint]:
    """Slopes are limited afterwards."""
    return [shape for shape in shape_constraints(constraints) if not isinstance(shape, Slope)]


@dataclass(frozen=True)
class _Candidates:
    shapes: Sequence[ShapeConstraint]
    schema: Schema
    rows: Array
    hidden: list[int]

    def is_allowed(self, function: BasisFunction) -> bool:
        return all(obeys(function, shape, self.schema) for shape in self._relevant)

    def derived(self) -> list[BasisFunction]:
        """Those in which a learner need only rise. Where it is free, one stands for itself and its mirror image."""
        functions = [BasisFunction((ramp,)) for maker in self._makers.values() for ramp in maker.stretches()]
        for main, conditional in self._pairs(Trapezoid):
            steps = self._of_column(main).steps(_TRAPEZOID_PIECES)
            stretches = list(self._of_column(conditional).stretches())
            functions += _products(steps, [*stretches, *(ramp.mirrored() for ramp in stretches)])
        kept = []
        for function in functions:
            allowed = [one for one in (function, function.mirrored()) if self.is_allowed(one)]
            if allowed and not self._is_linear(function):
                kept.append(allowed[0])
        return list(dict.fromkeys(kept))

    def linear(self) -> list[BasisFunction]:
        """Those that get a coefficient."""
        n_pieces = round(3 * len(self.rows) ** 0.2)
        functions = self._kept(BasisFunction((ramp,)) for axis in self._makers for ramp in self._ramps(axis, n_pieces))
        declared = dict.fromkeys(frozenset(pair) for pair in self._pairs((Edgeworth, Trapezoid)))
        for pair in declared:
            functions += self._few_products([sorted(pair)], _MOST_FOR_A_DECLARED_PAIR)
        others = [list(pair) for pair in combinations(self._linear_columns, 2) if frozenset(pair) not in declared]
        functions += self._few_products(others, _MOST_FOR_OTHER_PAIRS)
        for columns in _upper_sets(self._pairs(RangeDominance)):
            functions += self._few_means(columns)
        for strong, weak in self._pairs(MonotonicDominance):
            functions += self._kept(self._straight_pairs(strong, weak))
        return list(dict.fromkeys(functions))

    def _kept(self, functions: Iterable[BasisFunction]) -> list[BasisFunction]:
        return [function for function in functions if self._is_linear(function) and self.is_allowed(function)]

    def _is_linear(self, function: BasisFunction) -> bool:
        return any(needs_linearity(function, shape, self.schema) for shape in self._relevant)

    def _ramps(self, axis: ColumnSum, n_pieces: int) -> list[Ramp]:
        """The hinges of any curvature on the axis, and steps, less those that break a shape of one column."""
        maker = self._makers[axis]
        ramps = list(maker.steps(n_pieces))
        for shape in self._relevant:
            if isinstance(shape, Curved) and self.schema.position(shape.feature) in axis.positions:
                domain = shape.domain if len(axis.positions) == 1 else EVERYWHERE
                ramps += maker.hinges(n_pieces, shape.sign, domain)
        own_shapes = [shape for shape in self._relevant if isinstance(shape, OneFeatureConstraint)]
        return [
            ramp
            for ramp in dict.fromkeys(ramps)
            if all(obeys(BasisFunction((ramp,)), shape, self.schema) for shape in own_shapes)
        ]

    def _few_products(self, pairs: list[list[int]], most: int) -> list[BasisFunction]:
        for n_pieces in _PIECES_IN_A_PAIR:
            ramps = {position: self._ramps(_column(position), n_pieces) for pair in pairs for position in pair}
            n_candidates = sum(2 * len(ramps[a]) * len(ramps[b]) for a, b in pairs)
            if n_candidates > 8 * most:  # the rules seldom turn down more than three in four
                continue
            functions = self._kept(function for a, b in pairs for function in _products(ramps[a], ramps[b]))
            if len(functions) <= most:
                return functions
        return []

    def _few_means(self, columns: list[int]) -> list[BasisFunction]:
        """Means of a rising ramp in each column, so that a weak column never rises without the stronger ones."""
        for n_pieces in _PIECES_IN_A_PAIR:
            all_ramps = [self._ramps(_column(position), n_pieces) for position in columns]
            rising = [[ramp for ramp in ramps if ramp.start < ramp.stop] for ramps in all_ramps]
            if math.prod(map(len, rising)) <= _MOST_FOR_A_DECLARED_PAIR:
                return self._kept(BasisFunction(ramps) for ramps in product(*rising))
        return []

    def _straight_pairs(self, strong: int, weak: int) -> Iterator[BasisFunction]:
        """Straight lines in both columns, for where another shape on the pair rules out every ramp in their sum."""
        strong_low, strong_high = self._of_column(strong).values[[0, -1]].tolist()
        weak_low, weak_high = self._of_column(weak).values[[0, -1]].tolist()
        width = max(strong_high - strong_low, weak_high - weak_low) or 1.0
        lower = Ramp(_column(strong), strong_low - width, strong_low, tail=-1)
        upper = Ramp(_column(strong), strong_low, strong_low + _ABOVE_ROUNDING * width, tail=1)
        for times in _TIMES_AS_STEEP:
            weak_stop = weak_low + times * _ABOVE_ROUNDING**2 * width
            yield BasisFunction((lower, upper, Ramp(_column(weak), weak_low, weak_stop)))

    @cached_property
    def _relevant(self) -> list[ShapeConstraint]:
        """The shapes that a function of the hidden columns could break."""
        return [
            shape
            for shape in self.shapes
            if isinstance(shape, Interactions) or not set(self._positions(shape)).isdisjoint(self.hidden)
        ]

    @cached_property
    def _linear_columns(self) -> list[int]:
        shapes = [shape for shape in self.shapes if isinstance(shape, NEEDS_LINEARITY)]
        return sorted({position for shape in shapes for position in self._positions(shape)})

    @cached_property
    def _makers(self) -> dict[ColumnSum, RampMaker]:
        """For each hidden column, and for the sums along which a model can rise without breaking a shape."""
        makers = {}
        for position in self.hidden:
            values = self.rows[:, position]
            column = self.schema.columns[position]
            numbers = np.append(values[~column.is_off_scale(values)], column.fill)
            makers[_column(position)] = RampMaker(_column(position), np.sort(numbers), self._cuts(position))
        sums = [
            ColumnSum(tuple(columns), (1,) * len(columns)) for columns in _upper_sets(self._pairs(MonotonicDominance))
        ]
        for pair in self._pairs(JointMonotonic):
            sums += [ColumnSum(pair, (1, 1)), ColumnSum(pair, (1, -1))]
        for axis in sums:
            makers[axis] = RampMaker(axis, np.sort(axis.along(self.schema.impute(self.rows))))
        return makers

    def _of_column(self, position: int) -> RampMaker:
        return self._makers[_column(position)]

    def _cuts(self, position: int) -> tuple[float, ...]:
        cuts: list[float] = []
        for shape in self.shapes:
            if self._positions(shape)[:1] != (position,):
                continue
            if isinstance(shape, Turning):
                cuts += [end for side in shape.sides() for end in side.domain]
            elif isinstance(shape, OneFeatureConstraint):
                cuts += shape.domain
        return tuple(filter(math.isfinite, cuts))

    def _pairs(self, kinds: type | tuple[type, ...]) -> list[tuple[int, ...]]:
        return [self._positions(shape) for shape in self.shapes if isinstance(shape, kinds)]

    def _positions(self, shape: ShapeConstraint) -> tuple[int, ...]:
        return tuple(self.schema.position(feature) for feature in shape.features)


def _column(position: int) -> ColumnSum:
    return ColumnSum((position,), (1,))


def _products(firsts: Iterable[Ramp], seconds: Iterable[Ramp]) -> Iterator[BasisFunction]:
    for ramps in product(firsts, seconds):
        yield BasisFunction(ramps, "all")
        yield BasisFunction(ramps, "any")


def _upper_sets(dominances: list[tuple[int, ...]]) -> list[list[int]]:
    """Each weak column with all that dominate it, and the union of two such sets that share a column."""
    sets = []
    for _, weak in dominances:
        columns = {weak}
        for _ in dominances:  # no chain is longer
            columns |= {strong for strong, weaker in dominances if weaker in columns}
        sets.append(frozenset(columns))
    unions = [first | second for first, second in combinations(sets, 2) if first & second]
    return [sorted(columns) for columns in dict.fromkeys(sets + unions)]
