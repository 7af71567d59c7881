"""Constraints translated into the terms of an integral network, one for each constrained feature or two."""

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
        x = np.clip(self.mirror * (rows[:, self.position] - self.mean) / self.spread, *self.limits)
        nodes, weights = self.span.rule(x, quadrature, concave=self.curved)
        if self.curved:  # the slides' inner integral runs to infinity; its part beyond the span is a constant slope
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
        return np.zeros((1, 0)), (rows[:, self.position, None] == self.codes) @ (self.lifted - self.lifted.mean(axis=0))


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
        tails = {own.position: own for own in encoder.tails} if encoder else {}
        terms: list[Integral | Steps] = []
        for position in sorted({schema.position(constraint.features[0]) for constraint in constraints}):
            own = [c for c in constraints if schema.position(c.features[0]) == position]
            orders = [c for c in own if isinstance(c, Ordered)]
            terms += (
                [_steps(orders, position, schema)] if orders else _integrals(own, position, schema, tails.get(position))
            )
        n_slots = max([_SLOTS, *(term.lifted.shape[1] for term in terms if isinstance(term, Steps))])
        return cls(schema, quadrature, sorted(terms, key=lambda term: term.curved), n_slots, encoder)

    @property
    def free_encoder(self) -> Encoder:
        return self.encoder or Encoder(self.schema)

    @property
    def nodeless(self) -> Array:
        """(terms, slots): 1 where a slot belongs to no node."""
        return (np.arange(self.n_slots) >= np.array([term.n_nodes for term in self.terms])[:, None]).astype(float)

    def arrays(self, rows: Array, dtype: type = np.float64) -> tuple[dict[str, Array], dict[str, Array]]:
        """The arrays with an entry for each row, and those that all rows share."""
        nodes_move = self.quadrature != "trapezoid"
        weights: Array = np.zeros((len(rows), len(self.terms), self.n_slots), dtype)
        places: Array = np.zeros((len(rows) if nodes_move else 1, *weights.shape[1:]), dtype)
        free, rows = rows.copy(), self.schema.impute(rows)
        with_states = [states.position for states in self.free_encoder.states]
        for at, term in enumerate(self.terms):
            nodes, own = term.rule(rows, self.quadrature)
            weights[:, at, : own.shape[1]], places[:, at, : term.n_nodes] = own, np.arcsinh(nodes)
            # The dense network has no shape, so it must not see what a constraint is about.
            if isinstance(term, Steps):
                free[np.isin(rows[:, term.position], term.codes), term.position] = NO_CATEGORY
            else:
                column = self.schema.columns[term.position]
                is_state = column.is_off_scale(free[:, term.position]) & (term.position in with_states)
                free[~is_state, term.position] = term.mean if self.encoder is None else column.fill
        per_row, shared = {"inputs": self.free_encoder(free, dtype)}, {}
        if self.terms:
            per_row["quadrature"], shared["nodeless"] = weights, self.nodeless
            (per_row if nodes_move else shared)["places"] = places if nodes_move else places[0]
        return per_row, shared


def _integrals(
    constraints: Sequence[ShapeConstraint], position: int, schema: Schema, tails: Tails | None
) -> list[Integral]:
    column = schema.columns[position]
    if column.low == column.high:
        return []  # the encoding ignores a constant column, and a flat response has every shape
    ends = [column.low, column.high]
    ends += [end for c in constraints if isinstance(c, Monotonic | Curved) for end in c.probed]
    direction = next((c.sign for c in constraints if isinstance(c, Monotonic)), 0)
    curvature = next((c.sign for c in constraints if isinstance(c, Curved)), 0)
    mean, spread, integrals = *((tails.origin, tails.unit) if tails else (column.mean, column.spread)), []
    # Curvature without a direction is a rising term plus a falling one: the slides' f⁺ and f⁻.
    for slope in [direction] if direction else [1, -1]:
        sign = -curvature or slope
        limits = [-np.inf, np.inf]
        if tails:
            # A rising integral may turn flat at either end, but a concave one only at the upper.
            limits = sorted(sign * slope * (end - mean) / spread for end in _far_ends(tails))
            limits[0] = -np.inf if curvature else limits[0]
        standard = np.clip(sign * slope * (np.array(ends) - mean) / spread, limits[0], limits[1])
        span = Span(float(standard.min()), float(standard.max()), _SLOTS - abs(curvature))
        integrals.append(
            Integral(position, mean, spread, span, sign, sign * slope, bool(curvature), (limits[0], limits[1]))
        )
    return integrals


def _far_ends(tails: Tails) -> tuple[float, float]:
    """Wide enough for a heavy tail, as of incomes."""
    return 2 * tails.low - tails.high, 2 * tails.high - tails.low


def _steps(orders: Sequence[Ordered], position: int, schema: Schema) -> Steps:
    order = Ordered(orders[0].feature, [pair for constraint in orders for pair in constraint.pairs])
    at_most = order.closure() | np.eye(len(order.levels), dtype=bool)
    # A step lifts a category and all above it, or all but a category and those below it. Both keep the order.
    lifted = np.unique(np.hstack([at_most.T, ~at_most]), axis=1)
    return Steps(position, order.codes(schema), lifted[:, lifted.any(axis=0) & ~lifted.all(axis=0)])
