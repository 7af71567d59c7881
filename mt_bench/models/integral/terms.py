"""Constraints translated into the terms of an integral network, one for each constrained feature or two."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Ordered, ShapeConstraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.models.integral.quadrature import Quadrature, Span
from mt_bench.schema.columns import NO_CATEGORY, Schema
from mt_bench.schema.encoder import Encoder, Tails

_SLOTS = 32  # values of the integrand in each term


@dataclass(frozen=True)
class Integral:
    """`sign · F(mirror · standardised x)`, where F is the rising or the rising concave integral."""

    position: int
    mean: float
    spread: float
    span: Span
    sign: int
    mirror: int
    curved: bool
    limits: tuple[float, float] = (-np.inf, np.inf)  # of mirror · standardised x, beyond which lie outliers

    @property
    def n_nodes(self) -> int:
        return self.span.size

    def rule(self, rows: Array, quadrature: Quadrature) -> tuple[Array, Array]:
        """The nodes at which the integrand is needed, and the weights that turn its values there into the term."""
        x = np.clip(self.mirror * (rows[:, self.position] - self.mean) / self.spread, *self.limits)
        nodes, weights = self.span.rule(x, quadrature, concave=self.curved)
        if self.curved:  # the inner integral runs to infinity, and its part beyond the span is a constant slope
            weights = np.column_stack([weights, x])
        return nodes, self.sign * weights


@dataclass(frozen=True, eq=False)
class Steps:
    """Positive steps up a partial order: step k lifts the categories `codes[lifted[:, k]]`."""

    position: int
    codes: Array
    lifted: Array
    span = Span(-1.0, 1.0, 2)
    curved = False
    n_nodes = 0

    def rule(self, rows: Array, quadrature: Quadrature) -> tuple[Array, Array]:
        """No nodes, and each step's weight. The steps are centred, and 0 for a category outside the order."""
        is_category = rows[:, self.position, None] == self.codes
        centred_steps = self.lifted - self.lifted.mean(axis=0)
        return np.zeros((1, 0)), is_category @ centred_steps


@dataclass(frozen=True)
class Terms:
    """Turns rows into the arrays that an integral network reads. Terms without curvature come first.

    A term has `n_slots` weights. The first `n_nodes` multiply the integrand at its nodes; the rest multiply
    positive values that belong to no node, such as the steps between categories.
    """

    schema: Schema
    quadrature: Quadrature
    terms: list[Integral | Steps]
    n_slots: int
    encoder: Encoder | None = None  # of the dense network's inputs, if not the plain one

    @classmethod
    def of(
        cls,
        constraints: Sequence[ShapeConstraint],
        schema: Schema,
        quadrature: Quadrature,
        encoder: Encoder | None = None,
    ) -> "Terms":
        tails_at = {tails.position: tails for tails in encoder.tails} if encoder else {}
        by_position = defaultdict(list)
        for constraint in constraints:
            by_position[schema.position(constraint.features[0])].append(constraint)
        terms: list[Integral | Steps] = []
        for position in sorted(by_position):
            orders = [constraint for constraint in by_position[position] if isinstance(constraint, Ordered)]
            if orders:
                terms.append(_steps(orders, position, schema))
            else:
                terms += _integrals(by_position[position], position, schema, tails_at.get(position))
        n_slots = max([_SLOTS, *(term.lifted.shape[1] for term in terms if isinstance(term, Steps))])
        return cls(schema, quadrature, sorted(terms, key=lambda term: term.curved), n_slots, encoder)

    @property
    def free_encoder(self) -> Encoder:
        return self.encoder or Encoder(self.schema)

    @property
    def nodeless(self) -> Array:
        """(terms, slots): 1 where a slot belongs to no node."""
        n_nodes = np.array([term.n_nodes for term in self.terms])
        return (np.arange(self.n_slots) >= n_nodes[:, None]).astype(float)

    def arrays(self, rows: Array, dtype: type = np.float64) -> tuple[dict[str, Array], dict[str, Array]]:
        """The arrays with an entry for each row, and those that all rows share."""
        filled = self.schema.impute(rows)
        per_row = {"inputs": self.free_encoder(self._without_constrained_values(rows, filled), dtype)}
        if not self.terms:
            return per_row, {}
        shares_nodes = self.quadrature == "trapezoid"
        weights: Array = np.zeros((len(rows), len(self.terms), self.n_slots), dtype)
        places: Array = np.zeros((1 if shares_nodes else len(rows), len(self.terms), self.n_slots), dtype)
        for index, term in enumerate(self.terms):
            nodes, term_weights = term.rule(filled, self.quadrature)
            weights[:, index, : term_weights.shape[1]] = term_weights
            places[:, index, : term.n_nodes] = np.arcsinh(nodes)
        per_row["quadrature"] = weights
        shared = {"nodeless": self.nodeless}
        if shares_nodes:
            shared["places"] = places[0]
        else:
            per_row["places"] = places
        return per_row, shared

    def _without_constrained_values(self, rows: Array, filled: Array) -> Array:
        """The dense network has no shape, so it must not see what a constraint is about. It does see learnt gaps."""
        hidden = rows.copy()
        with_states = [states.position for states in self.free_encoder.states]
        for term in self.terms:
            if isinstance(term, Steps):
                hidden[np.isin(filled[:, term.position], term.codes), term.position] = NO_CATEGORY
            else:
                column = self.schema.columns[term.position]
                is_state = column.is_off_scale(hidden[:, term.position]) & (term.position in with_states)
                hidden[~is_state, term.position] = term.mean if self.encoder is None else column.fill
        return hidden


def _integrals(
    constraints: Sequence[ShapeConstraint], position: int, schema: Schema, tails: Tails | None
) -> list[Integral]:
    column = schema.columns[position]
    if column.low == column.high:
        return []  # the encoding ignores a constant column, and a flat response has every shape
    ends = [column.low, column.high]
    for constraint in constraints:
        if isinstance(constraint, Monotonic | Curved):
            ends += constraint.probed
    direction = next((constraint.sign for constraint in constraints if isinstance(constraint, Monotonic)), 0)
    curvature = next((constraint.sign for constraint in constraints if isinstance(constraint, Curved)), 0)
    mean, spread = (tails.origin, tails.unit) if tails else (column.mean, column.spread)
    n_nodes = _SLOTS - 1 if curvature else _SLOTS  # a curved term keeps one slot for its constant slope

    # Curvature without a direction is a rising term plus a falling one.
    slopes = [direction] if direction else [1, -1]
    integrals = []
    for slope in slopes:
        sign = -curvature if curvature else slope
        mirror = sign * slope
        low, high = -np.inf, np.inf
        if tails:
            low, high = sorted(mirror * (end - mean) / spread for end in _far_ends(tails))
        if curvature:  # a rising integral may turn flat at either end, but a concave one only at the upper
            low = -np.inf
        standardised = np.clip(mirror * (np.array(ends) - mean) / spread, low, high)
        span = Span(float(standardised.min()), float(standardised.max()), n_nodes)
        integrals.append(Integral(position, mean, spread, span, sign, mirror, bool(curvature), limits=(low, high)))
    return integrals


def _far_ends(tails: Tails) -> tuple[float, float]:
    """Wide enough for a heavy tail, as of incomes."""
    return 2 * tails.low - tails.high, 2 * tails.high - tails.low


def _steps(orders: Sequence[Ordered], position: int, schema: Schema) -> Steps:
    order = Ordered(orders[0].feature, [pair for constraint in orders for pair in constraint.pairs])
    at_most = order.closure() | np.eye(len(order.levels), dtype=bool)
    # A step lifts a category and all above it, or all but a category and those below it. Both keep the order.
    lifted = np.unique(np.hstack([at_most.T, ~at_most]), axis=1)
    separates = lifted.any(axis=0) & ~lifted.all(axis=0)
    return Steps(position, order.codes(schema), lifted[:, separates])
